"""Numba's private compiler pipeline and runtime flag. pyproject.toml bounds its version."""

from typing import Any

import llvmlite.binding as llvm
from numba.core.base import BaseContext as BaseContext
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, StateDict
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.typed_passes import NopythonTypeInference
from numba.core.typing import Signature as Signature

type Dispatcher = Any  # the result of `numba.njit`, whose stubs omit its private members


class _InlineOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    """LLVM IR that is only ever inlined, so it needs no module passes and no machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        # Numba stores each function's environment in a global, which must have an address.
        names = [v.name for v in self._final_module.global_variables if "NumbaEnv" in v.name]
        definitions = "".join(f'@"{name}" = common global ptr null\n' for name in names)
        self._codegen._add_module(llvm.parse_assembly(definitions))
        self._codegen._engine.finalize_object()
        self._finalized = True


class _ViewTypeInference(NopythonTypeInference):  # type: ignore[misc]
    """Lets code without reference counts return an array: it can only be a view of an argument."""

    _name = "view_type_inference"

    def run_pass(self, state: StateDict) -> object:
        context, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
        try:
            return super().run_pass(state)
        finally:
            state.targetctx = context


register_pass(mutates_CFG=True, analysis_only=False)(_ViewTypeInference)


class InlineOnlyCompiler(Compiler):  # type: ignore[misc]
    """A `pipeline_class` for helpers, which halves the time to compile the interaction loop.

    By default, Numba optimises and assembles each function again at every level of the call tree.
    """

    def __init__(
        self, typing_context: object, target: BaseContext, _: object, *rest: object
    ) -> None:
        library = _InlineOnlyLibrary(target.codegen(), "inline_only")
        super().__init__(typing_context, target, library, *rest)

    def define_pipelines(self) -> list[PassManager]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_ViewTypeInference if step is NopythonTypeInference else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


def create_runtime_option(allocates: bool) -> dict[str, bool]:
    """Return the option that enables reference counting, which array allocation requires.

    Without reference counts, the interaction loop compiles up to a third faster.
    """
    return {"_nrt": allocates}


def list_declared_signatures(dispatcher: Dispatcher) -> list[Signature]:
    """Return the signatures that were passed to `numba.njit`, to which it converts arguments."""
    return [] if dispatcher._can_compile else list(dispatcher.nopython_signatures)
