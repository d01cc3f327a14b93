"""Why a checked program may still not compile."""

from tvmscript.diagnostics import Rule

NOT_COMPILED = Rule(
    "E0500",
    "not-compiled",
    "The construct is valid TVMScript, but the compiler cannot turn it into code.",
)
UNKNOWN_TYPE = Rule(
    "E0501",
    "type-not-known",
    "To compile, each tensor needs a dtype and a rank, and sizes that follow from the arguments.",
)
MISMATCH = Rule(
    "E0502",
    "value-does-not-match",
    "A value must have the type that a parameter, a result annotation or `R.match_cast` asks for.",
)
BAD_COMPUTE_RULE = Rule(
    "E0503",
    "bad-compute-rule",
    "An operator's compute rule must return tensors of the type that its relation gives.",
)
