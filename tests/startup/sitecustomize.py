"""Read by each interpreter that a test starts, to make it start and end sooner."""

import atexit
import gc
import os
import sys
from importlib.machinery import ModuleSpec

# Importing torch makes a million lasting objects, which the collector would search again and again.
gc.set_threshold(200_000)


class NoCompiler:
    """Finds `torch._dynamo`, which optimisers take 2 s to import, only to switch it off."""

    def find_spec(self, name, *_):
        return ModuleSpec(name, self) if name == "torch._dynamo" else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        module.disable = lambda function, *_, **__: function
        module.graph_break = lambda: None


def skip_the_last_collections():
    """They take a third of a short job's time. Tests of the engines' destructors still get them."""
    if {"torch", "snakemake", "matplotlib"} & sys.modules.keys():
        gc.freeze()


# pytest's own workers keep all of torch, and their results are compared with these processes'.
if "PYTEST_CURRENT_TEST" in os.environ:
    sys.meta_path.insert(0, NoCompiler())
    atexit.register(skip_the_last_collections)
