"""Metrics that use every part of the formula language, with values that do not depend on the window."""
from harness import metric

IPC = "(instructions / cycles)"
# Unknown until run time, so that folding leaves the operators for the rules to translate.
YES, NO = f"({IPC} > 0)", f"({IPC} < 0)"
NAN = f"(cycles / {NO})"

FORMULAS = {
    "arithmetic": f"-{IPC} * 3 + 100 - 2 / {IPC}",
    "if_true": f"{IPC} if {YES} else 7",
    "if_false": f"{IPC} if {NO} else 7",
    "if_nested": f"1 if {NO} else (2 * {IPC} if #smt_on else 3)",
    "if_nan": f"5 if {NAN} else 6",
    "if_unused_nan": f"{NAN} if {NO} else 8",
    "min": f"min({IPC}, 100) + 10 * min(0.01, {IPC})",
    "max": f"max({IPC}, 0.01) + max(9, {IPC})",
    "min_max_nan": f"min({NAN}, 2) + 10 * max({NAN}, 3)",
    "d_ratio": "d_ratio(instructions, cycles)",
    "d_ratio_zero": f"1 + d_ratio(cycles, {NO})",
    "modulo": f"(17.5 + {YES}) % (4.5 + {YES})",
    "modulo_negative": f"(-17.5 - {YES}) % 5",
    "or": f"({NO} | {NO}) + 2 * ({NO} | {IPC}) + 4 * ({YES} | {NAN})",
    "and": f"({YES} & {IPC}) + 2 * ({YES} & {NO}) + 4 * ({NO} & {NAN})",
    "xor": f"({YES} ^ {IPC}) + 2 * ({NO} ^ {IPC}) + 4 * ({NO} ^ {NO})",
    "reference": "user_min * user_if_true + ipc",
    "duration": "instructions / duration_time",
    "per_source": r"uncore_imc@event\=1@ / source_count(uncore_imc@event\=1@) / duration_time",
    "num_cpus": "cycles / #num_cpus_online / duration_time",
    "num_all": f"{IPC} * #num_cpus * #num_cores * #num_dies * #num_packages",
    "constant": "42",
}
DEFINED = [metric(f"user_{name}", formula) for name, formula in FORMULAS.items()]
DEFINED += [metric("user_scaled", IPC, ScaleUnit="1MB"), metric("user_no_value", NAN)]
