"""Marks the classes that the Numba backend compiles."""


def compiled[Class: type](cls: Class) -> Class:
    """Mark a class whose methods Numba should compile. A subclass needs its own decorator.

    `__init__` stays ordinary Python. The other methods may read numbers, arrays and compiled
    objects from `self`, and may change only the contents of the arrays.
    """
    cls._compiled = True  # type: ignore[attr-defined]
    return cls


def is_compiled(instance: object) -> bool:
    return "_compiled" in vars(type(instance))
