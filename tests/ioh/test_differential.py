"""Random sequences of ioh's public methods have the same effects here as on a BBOB problem.

The reference is BBOB's sphere, and ours is a barrier tree with the same optimum and nearly the same
values: one basin with exponent 2 that covers every test point.
"""

import ioh
import numpy as np
import pytest

import btb_suite as btb

DIMENSION = 3
RADIUS = 10.0
SPHERE = btb.FunctionClass(
    "differential-sphere", [btb.Basin(-(RADIUS**2), RADIUS)], exponent=2, side=100
)
PROPERTIES = [
    getattr(ioh.logger.property, name)
    for name in ("EVALUATIONS", "RAWY", "RAWYBEST", "VIOLATION", "PENALTY")
]
ENFORCEMENTS = [getattr(ioh.ConstraintEnforcement, name) for name in ("HIDDEN", "SOFT", "HARD")]
HARD_PENALTY = 1e6  # larger than any value, whatever the two problems' f_opt


class Subject:
    """A problem, with points and values expressed relative to its optimum."""

    def __init__(self, problem):
        self.problem, self.constraints, self.loggers = problem, [], []
        self.x_opt, self.f_opt = np.array(problem.optimum.x), problem.optimum.y
        self.has_evaluated = False

    def get_sign(self):
        return -1 if self.problem.meta_data.optimization_type == ioh.OptimizationType.MAX else 1

    def normalise_value(self, y, sign):
        """Return `y` without f_opt, unless it is a hard constraint's penalty."""
        return y if abs(y) == HARD_PENALTY else y - sign * self.f_opt

    def normalise_point(self, x):
        with np.errstate(invalid="ignore"):  # ioh's initial best point has signalling NaNs
            return (x - self.x_opt).tolist()

    def evaluate(self, offsets, convert):
        self.has_evaluated = True
        values = np.atleast_1d(self.problem(convert(self.x_opt + offsets)))
        return [self.normalise_value(y, self.get_sign()) for y in values]

    def add_constraint(self, enforcement, through_set):
        weight = HARD_PENALTY if enforcement == ioh.ConstraintEnforcement.HARD else 0.37
        x_opt, sign = self.x_opt, self.get_sign()
        constraint = ioh.RealConstraint(
            lambda x: float(x[0] > x_opt[0] + 1), sign * weight, 1.0, enforcement
        )
        self.constraints.append(constraint)
        self.problem.add_constraint(constraint)
        if through_set:  # adding it again has no effect
            self.problem.constraints.add(constraint)

    def remove_constraints(self):
        while self.constraints:
            self.problem.remove_constraint(self.constraints.pop())

    def invert(self):
        self.remove_constraints()  # their penalties have the old sign
        self.problem.invert()
        self.has_evaluated = False

    def attach_logger(self, is_own):
        triggers = [ioh.logger.trigger.ALWAYS]
        self.loggers.append(btb.BasinLogger() if is_own else ioh.logger.Store(triggers, PROPERTIES))
        self.problem.attach_logger(self.loggers[-1])

    def assign_log_info(self):
        if self.has_evaluated and not self.constraints:
            self.problem.log_info = self.problem.log_info

    def describe_state(self):
        problem, sign = self.problem, self.get_sign()
        state, info, meta_data = problem.state, problem.log_info, problem.meta_data
        assert isinstance(state, ioh.RealState)
        values = [state.current_best.y, state.y_unconstrained, state.y_unconstrained_best]
        description = [
            *(state.evaluations, state.has_improved, state.optimum_found, state.final_target_found),
            *(sign, meta_data.final_target, problem.optimum.y - sign * self.f_opt),
            state.current_best_internal.y,
            *self.normalise_point(state.current_best.x),
        ]
        if self.has_evaluated:  # ioh leaves the rest uninitialised
            values += [state.current.y, info.y, info.y_best]
            values += [info.transformed_y, info.transformed_y_best]
            description += [info.evaluations, info.has_improved, info.raw_y, info.raw_y_best]
            description += [state.current_internal.y, *info.violations, *info.penalties]
            description += self.normalise_point(state.current.x) + self.normalise_point(info.x)
        return description + [self.normalise_value(y, sign) for y in values]

    def describe_logs(self):
        description = []
        for logger in self.loggers:
            if isinstance(logger, btb.BasinLogger):
                description += logger.runs.evaluations.tolist()
            else:
                description += sorted(np.round(list(flatten_values(logger.data())), 6))
        return description


def flatten_values(data):
    for value in data.values():
        yield from flatten_values(value) if isinstance(value, dict) else [value]


def draw_operation(rng):
    """Return a function that applies one random operation to a `Subject`."""
    offset = rng.uniform(-2, 2, DIMENSION) * rng.choice([1, 1, 1, 1e-2, 1e-5, 0])
    batch = rng.uniform(-2, 2, (3, DIMENSION))
    converters = [np.array, np.ndarray.tolist, tuple, lambda x: x.astype(object)]
    convert = converters[rng.integers(len(converters))]
    enforcement = ENFORCEMENTS[rng.integers(len(ENFORCEMENTS))]
    flag, target = bool(rng.integers(2)), rng.choice([1e-8, 1e-2, 3.0])
    weighted_operations = [
        (24, lambda subject: subject.evaluate(offset, convert)),
        (6, lambda subject: subject.evaluate(batch, convert)),
        (4, lambda subject: subject.problem.reset()),
        (2, lambda subject: subject.invert()),
        (2, lambda subject: subject.problem.set_final_target(target)),
        (1, lambda subject: subject.problem.set_id(50)),
        (1, lambda subject: subject.problem.set_name("renamed")),
        (3, lambda subject: subject.attach_logger(flag)),
        (2, lambda subject: subject.problem.detach_logger()),
        (1, lambda subject: subject.add_constraint(enforcement, flag)),
        (1, lambda subject: subject.remove_constraints()),
        (1, lambda subject: subject.assign_log_info()),
    ]
    weights, operations = zip(*weighted_operations, strict=True)
    return operations[rng.choice(len(operations), p=np.divide(weights, sum(weights)))]


def create_wrapped_problem(function, instance, dimension):
    return ioh.get_problem(btb.register(function), instance, dimension)


@pytest.mark.parametrize("create_problem", [btb.problem, create_wrapped_problem])
def test_random_method_sequences_match_bbob(create_problem):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        actual = Subject(create_problem(SPHERE, 1, DIMENSION))
        expected = Subject(ioh.get_problem(1, 1, DIMENSION))
        for step in range(30):
            operation, message = draw_operation(rng), f"seed {seed}, step {step}"
            np.testing.assert_allclose(
                (operation(actual) or []) + actual.describe_state(),
                (operation(expected) or []) + expected.describe_state(),
                atol=1e-9,
                err_msg=message,
            )
        np.testing.assert_allclose(actual.describe_logs(), expected.describe_logs(), atol=2e-6)


@pytest.mark.parametrize("enforcement", ENFORCEMENTS)
def test_enforced_bounds_match_the_wrapped_problem(enforcement):
    actual, expected = btb.problem("F1", 1, 2), ioh.get_problem("BTB_F1", 1, 2)
    for problem in actual, expected:
        problem([5.0, 5.0])
        problem.enforce_bounds(2.0, how=enforcement)
    for x in [1.0, 2.0], [60.0, 0.0], [3.0, 4.0]:
        assert actual(x) == expected(x)
        assert repr(actual.state) == repr(expected.state)


@pytest.mark.parametrize("create_problem", [btb.problem, create_wrapped_problem])
def test_bundled_optimiser_solves_an_inverted_problem(create_problem):
    problem, logger = create_problem(SPHERE, 1, 2), btb.BasinLogger()
    problem.attach_logger(logger)
    problem.invert()
    best = btb.DE()(problem, budget=3000, seed=1)
    assert best.f == problem.state.current_best.y == pytest.approx(problem.optimum.y, abs=1e-3)
    assert logger.runs[["best_f", "f_opt", "success"]].values.tolist() == [[best.f, 100, True]]
    assert problem(problem.optimum.x) == 100
