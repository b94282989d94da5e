"""Starts the probe in every Python process that has this folder on PYTHONPATH.

Any Python may read this file, so it keeps to syntax that 2.7 accepts.
"""

import gc
import os
import sys


def _start_probe(folder):  # type: (str) -> None
    # Under a name of its own, so that it neither needs nor hides an unstall in the job's environment.
    name = "_unstall_probe"
    if name in sys.modules:
        return
    spec = sys.modules["_frozen_importlib_external"].spec_from_file_location(
        name, os.path.join(folder, "__init__.py"), submodule_search_locations=[folder]
    )
    probe = sys.modules[name] = sys.modules["_frozen_importlib"].module_from_spec(spec)
    # As in `probe.load`: with the bytecode cache off, every process would compile these two files.
    wish, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        if wish:
            globals()["__loader__"].get_code(__name__)
        spec.loader.exec_module(probe)
    finally:
        sys.dont_write_bytecode = wish
    probe.start(os.environ["UNSTALL_RECORDING"])


def _boot():  # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    if sys.version_info >= (3, 9) and os.environ.get("UNSTALL_RECORDING"):
        # The probe's modules leave no garbage, and would set off a dozen collections.
        collects = gc.isenabled()
        gc.disable()
        try:
            _start_probe(os.path.dirname(here))
        except Exception:
            if os.environ.get("UNSTALL_DEBUG"):
                raise
        finally:
            if collects:
                gc.enable()
    # Hand over to the sitecustomize that this one hides. Python 2 wipes a module that nothing refers to.
    this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        sys.modules["sitecustomize"] = this_module
        if "sitecustomize" not in str(error):
            raise


if __name__ == "sitecustomize":
    _boot()
