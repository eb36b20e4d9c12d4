"""Merging buffered detections into clusters, in true metres anywhere on the Earth."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from harness.data.grid import Array, earth_centred_m


def cluster_ids(degrees: Array, fire_ids: NDArray[np.int64], buffer_m: float) -> NDArray[np.int64]:
    """Points whose buffers overlap share a cluster, and so do successive points of one fire."""
    if not len(degrees):
        return np.empty(0, np.int64)
    near = KDTree(earth_centred_m(degrees)).query_pairs(2 * buffer_m, output_type="ndarray")
    same_fire = np.flatnonzero(np.diff(fire_ids) == 0)
    edges = np.vstack([near, np.column_stack([same_fire, same_fire + 1])])
    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(len(degrees),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)
