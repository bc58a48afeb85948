"""A function for each operator of the registry, which adds a node to the graph of its inputs.

An input may be a Value, an array or a number. `name` names the node in errors and profiles.
"""

from ferry import _graph, _op_functions

__all__ = list(_graph.REGISTRY)
globals().update({name: _op_functions.function_of(op) for name, op in _graph.REGISTRY.items()})
