"""How kernels are compiled: without the GIL, with vector instructions, and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordered sums let loops vectorize. The flags that assume away NaN and infinity stay off, since both carry meaning.
# Test for them with math.isnan or a comparison: math.isfinite computes x - x, which reordering folds to 0.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}


@cache
def _source_digest(package: Path) -> str:
    sources = sorted({*Path(__file__).parent.glob("*.py"), *package.glob("*.py")})
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]


class _PackageCacheFiles(CompileResultCacheImpl):
    """numba watches only a kernel's own file. These names also change with the files whose functions it calls."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._filename_base += f"-{_source_digest(Path(function.__code__.co_filename).parent)}"


class _PackageCache(FunctionCache):
    _impl_class = _PackageCacheFiles


class _LinkedOnly(JITCodeLibrary):
    """Code that runs only as part of a kernel.

    numba would link, optimize and assemble it by itself, and again within each caller, all the way up.
    """

    @property
    def codegen(self) -> Any:
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """There is no machine code to hand Python objects to."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._own_module, self._finalized = self._final_module, True

    def _get_module_for_linking(self) -> Any:
        """With all that it calls. Only a kernel asks for this."""
        if self._shared_module is None:
            self._final_module, called = self._own_module.clone(), list(dict.fromkeys(self._linking_libraries))
            for library in called:  # which grows meanwhile
                if isinstance(library, _LinkedOnly):
                    self._final_module.link_in(library._own_module, preserve=True)
                    called += [each for each in dict.fromkeys(library._linking_libraries) if each not in called]
            for library in called:  # last, since the linker takes only what is already called from numba's own
                if not isinstance(library, _LinkedOnly):
                    self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        return super()._get_module_for_linking()


class _Whole(JITCodeLibrary):
    """A kernel with its steps. They are private to it, so the optimizer may drop the arguments that they never read.

    They are renamed, or the JIT's linker would give these changed copies to later code that has the same steps.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and "catalogdb" in function.name:
                function.linkage, function.name = "internal", f"{function.name}.private"
        super()._optimize_final_module()


def _pipeline(library: type[JITCodeLibrary]) -> type[Compiler]:
    class IntoLibrary(Compiler):
        def define_pipelines(self) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
            self.state.library.enable_object_caching()
            return super().define_pipelines()

    return IntoLibrary


_INTERNAL: dict[str, Any] = {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "pipeline_class": _pipeline(_LinkedOnly),
}


def _compile(function: Function, *, keep: bool = False, **options: Any) -> Function:
    every_option: dict[str, Any] = _OPTIONS | options
    dispatcher: Any = numba.njit(**every_option)(function)
    if keep:
        with suppress(RuntimeError):  # neither the package nor the home can be written to, so each process compiles
            dispatcher._cache = _PackageCache(function)
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    return _compile(function, keep=True, pipeline_class=_pipeline(_Whole))


def step(function: Function) -> Function:
    """Compile a function that only kernels call.

    It counts no references, so it cannot allocate, and only another step may take an array that it returns.
    """
    return _compile(function, forceinline=False, **_INTERNAL)  # or it would take after its first caller


def entry_step(function: Function) -> Function:
    """A `step` that Python can call too, kept on disk like a kernel."""
    return _compile(function, keep=True, _nrt=False, forceinline=False, pipeline_class=_pipeline(_Whole))


def for_python(a_step: Function) -> Function:
    """An `entry_step` that does the same. The kernels that call the step are spared compiling it by itself."""
    return entry_step(a_step.py_func)  # type: ignore[attr-defined]


def inline(function: Function) -> Function:
    """Like `step`, for a small function that must melt into its caller's loop."""
    return _compile(function, forceinline=True, **_INTERNAL)
