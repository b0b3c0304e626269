"""An import-linter contract that forbids import cycles between files. `make lint` checks it.

The built-in `acyclic_siblings` treats a subpackage as one node, and so also rejects imports that form no
cycle, such as stages/features.py -> extraction.py -> stages/backbone.py.
"""

from graphlib import CycleError, TopologicalSorter

from importlinter import Contract, ContractCheck, output


class NoCycles(Contract):
    def check(self, graph, verbose):
        importers = {module: graph.find_modules_that_directly_import(module) for module in graph.modules}
        try:
            TopologicalSorter(importers).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"cycle": error.args[1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" -> ".join(check.metadata["cycle"]))
