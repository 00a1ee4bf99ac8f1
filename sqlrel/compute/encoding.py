"""Categories as small whole numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def encoded(values: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The sorted distinct values, and each value's place among them, or -1 for NULL."""
    if not len(values):
        return pa.array([], getattr(values.type, "value_type", values.type)), np.empty(0, dtype=np.int32)
    plain = values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values
    coded = plain.dictionary_encode().combine_chunks()
    order = pc.sort_indices(coded.dictionary).to_numpy()
    places = np.full(len(order) + 1, -1, dtype=np.int32)
    places[order] = np.arange(len(order))
    indices = coded.indices.cast(pa.int32()).fill_null(len(order)) if coded.null_count else coded.indices
    return coded.dictionary.take(order), pc.take(places, indices, boundscheck=False).to_numpy()
