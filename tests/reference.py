"""Plain NumPy implementations of the formulas, and random landscapes to compare them on."""

import numpy as np

import btb_suite as btb

FORMATIONS = "bubble", "hypercube", "orthoplex", "simplex"


def evaluate_reference(land, x):
    """Return the value and the region of `x`, by equations 1 and 2 and the shape formula."""
    region = 0
    while not land.is_basin[region]:
        children = np.flatnonzero(land.parents == region)
        gaps = np.linalg.norm(x - land.centres[children], axis=1) - land.radii[children]
        if gaps.min() >= 0:
            return land.slopes[region] * gaps.min() + land.depths[region], region
        region = children[gaps.argmin()]
    if land.exponents[region] == land.conditions[region] == 1:
        distance = np.linalg.norm(x - land.centres[region])
        return land.slopes[region] * distance + land.depths[region], region
    u = (x - land.centres[region]) / land.radii[region]
    rho = q = np.linalg.norm(u)
    if land.conditions[region] != 1:
        rotated = land.rotation @ u if land.is_rotated[region] else u
        q = np.linalg.norm(land.axis_scales[region] * rotated)
    s = q + rho**16 * (rho - q)
    drop = land.depths[land.parents[region]] - land.depths[region]
    return land.depths[region] + drop * s ** land.exponents[region], region


def make_random_landscape(seed, formation="bubble", ranges=False, shapes=False, side=None):
    """Return up to three levels, with few or many children, of equal or unequal radii."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([2, 3, 7, 16, 17, 30, 45]))
    capacity = {"bubble": 300, "hypercube": 2**n, "orthoplex": 2 * n, "simplex": n + 1}[formation]

    def draw_shape():
        exponent = [1, 2, btb.Range(0.05, 2.5), 4][rng.integers(4)]
        max_log_condition = 6 if exponent == 4 else 12
        condition = 10 ** rng.uniform(0, max_log_condition) if rng.random() < 0.8 else 1
        return {"exponent": exponent, "condition": condition, "rotated": rng.random() < 0.5}

    def draw_children(parent_depth, parent_radius, level):
        count = min(capacity, int(rng.choice([1, 2, 3, 5, 11, 70, 300][: 7 - 2 * level])))
        regions = []
        for _ in range(count):
            radius = parent_radius / (3 + 2 * count**0.75)
            radius *= 1 if formation != "bubble" else 10 ** rng.uniform(-1.5, 0)
            depth = parent_depth - rng.uniform(0.5, 3)
            depths = btb.Range(depth, depth + 0.4) if ranges else depth
            radii = btb.Range(radius, 1.2 * radius) if ranges and formation == "bubble" else radius
            if level < 2 and rng.random() < 1.5 / (count + 1):
                regions.append(btb.Funnel(depths, radii, draw_children(depth, radius, level + 1)))
            else:
                shape = draw_shape() if shapes and radius > 1e-4 else {}
                regions.append(btb.Basin(depths, radii, **shape))
        return regions

    function = btb.FunctionClass(
        "random", draw_children(2, 40, 0), formation=formation, seed=seed, depth=2, slope=1.5
    )
    return btb.landscape(function, int(rng.integers(2**31)), n, side)


def draw_directions(rng, count, n):
    directions = rng.normal(size=(count, n))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def sample_test_points(land, count, seed=0):
    """Return points in and beyond the box, near boundaries and saddles, and around centres."""
    rng = np.random.default_rng(seed)
    regions = rng.integers(len(land.radii), size=count)
    directions = draw_directions(rng, count, land.dimension)
    radii, centres = land.radii[regions, None], land.centres[regions]
    gaps = 10.0 ** rng.uniform(-11, 0, (count, 1))
    parts = [
        rng.uniform(land.lower, land.upper, (count, land.dimension)),
        centres + directions * radii * rng.uniform(0, 4, (count, 1)),
        centres + directions * (radii + gaps * rng.choice([-1, 1], (count, 1)) * radii.clip(0.1)),
        centres + directions * 10.0 ** rng.uniform(-13, 12, (count, 1)),
    ]
    if len(land.saddles):
        parts.append(rng.choice(land.saddles, count) + directions * gaps.clip(1e-5))
    return np.concatenate(parts)
