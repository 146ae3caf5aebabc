"""What a structured op asks of the buffer that it writes."""

from xdsl.ir.affine import AffineDimExpr

from xdsl_streamhal.analysis.structured import Structured


def _writes_each_element_once(form: Structured, output: int) -> bool:
    indexing_map = form.indexing_maps[len(form.inputs) + output]
    loops = [each.position if isinstance(each, AffineDimExpr) else -1 for each in indexing_map.results]
    return sorted(loops) == list(range(indexing_map.num_dims))


def needs_initial_value(form: Structured, output: int) -> bool:
    """Whether the contents of an `outs` operand matter. Otherwise it is only a hint at where to write."""
    is_read = form.body.args[len(form.inputs) + output].first_use is not None
    return is_read or not _writes_each_element_once(form, output)


def may_update_in_place(form: Structured, input_: int, output: int) -> bool:
    """Whether an input and an output may be the same memory: each element is read just before it is written."""
    maps = form.indexing_maps
    return maps[input_] == maps[len(form.inputs) + output] and _writes_each_element_once(form, output)
