"""Over-clustering: more clusters than there are speakers, so that each is one voice in one position."""

import math

import numpy as np

from diarkit.clustering.statistics import EmbeddedSegments
from diarkit.timeline import Labels

CLUSTER_DENSITY = 1.6
BLOCK_SEGMENTS = 1200  # Ward's method takes quadratic time and memory


def find_initial_clusters(embedded: EmbeddedSegments, min_count: int = 1) -> Labels:
    """Label the segments by Ward's method (Ward, 1963) on the embeddings and spatial features, block by block.

    A block of n segments gives CLUSTER_DENSITY * sqrt(n) clusters, up to n / 2.
    There are at least `min_count`, if there are as many segments.
    """
    from scipy.cluster import hierarchy

    points = np.hstack([embedded.voice, embedded.spatial], dtype=np.float64)
    blocks = np.array_split(points, math.ceil(len(points) / BLOCK_SEGMENTS))
    labels = np.zeros(0, np.intp)
    for block in blocks:
        count = max(min(CLUSTER_DENSITY * math.sqrt(len(block)), len(block) / 2), min_count / len(blocks))
        block_labels = np.arange(len(block))
        if len(block) > 1:
            block_labels = cut_tree(hierarchy.ward(block), min(math.ceil(count), len(block)))
        labels = np.append(labels, labels.max(initial=-1) + 1 + block_labels)
    return labels


def cut_tree(linkage: np.ndarray, cluster_count: int) -> Labels:
    """Return exactly `cluster_count` clusters, even where merges tie."""
    from scipy.cluster import hierarchy

    merge_order = np.arange(len(linkage), dtype=np.float64)
    return hierarchy.fcluster(linkage, cluster_count, "maxclust_monocrit", monocrit=merge_order).astype(np.intp) - 1
