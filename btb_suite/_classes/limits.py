"""Limits on classes and instances. Input beyond them is rejected before anything is built."""

MAX_DIMENSION = 1_000
MAX_INSTANCE = 2**31 - 1
MAX_REGIONS = 100_000
MAX_CHILDREN = 20_000  # of one funnel
MAX_LEVELS = 32
MAX_COORDINATES = 25_000_000  # regions x dimension
MIN_SIDE, MAX_SIDE = 1e-6, 1e9
MIN_DROP = 1e-100  # from a funnel's depth to a child's; a smaller one could round a slope to 0
MIN_EXPONENT, MAX_EXPONENT = 0.05, 4.0  # of a basin
MAX_CONDITION = 1e12
MAX_NOISE = 1e100

MAX_FILE_BYTES = 2_000_000  # bytes of a class file, or characters of one of the two strings
MAX_EXPORT_BYTES = 2_000_000_000  # bytes of an exported instance
MAX_FORMULA_LENGTH = 300  # characters
MAX_FORMULA_NESTING = 50  # nested operations
MAX_TOTAL_FORMULA_LENGTH = 100_000  # characters of a class's distinct formulas together
MAX_POWER = 100_000  # magnitude of the right operand of ** in a formula
MAX_PARAMETERS = 100
MAX_PARAMETER_NAME_LENGTH = 40
MAX_OVERRIDES_LENGTH = 1_000  # characters between the parentheses of "F3(condition=100)"

# Fractions of the side, which determines the resolution of the coordinates.
SEPARATION = 2.0**-48  # between siblings that touch: 3.6e-13 when the side is 100
CONTACT_TOLERANCE = 1e-14  # siblings nearer than this share a saddle
MIN_RADIUS = 1e-12
