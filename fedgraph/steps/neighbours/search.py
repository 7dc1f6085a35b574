"""Find each row's nearest rows, in time near n log n."""

import numpy as np

from fedgraph.data.matrices import Matrix

# Wider features are first reduced to this many principal directions, of this many rows.
DIRECTIONS, WORD_DIRECTIONS, FITTED_ROWS = 16, 50, 20_000
# Up to this many rows the search is exact. Beyond, it looks in a few cells around each row.
EXACT_ROWS = 20_000
ROWS_PER_CELL, CELLS_SEARCHED = 128, 12
ROWS_AT_ONCE = 1024


def reduced(x: Matrix) -> np.ndarray:
    """Dense rows in few columns, which also leaves out most noise."""
    is_dense = isinstance(x, np.ndarray)
    if x.shape[1] <= (count := DIRECTIONS if is_dense else WORD_DIRECTIONS) + 1:
        return x if isinstance(x, np.ndarray) else x.toarray()
    from sklearn.utils.extmath import randomized_svd  # It takes a second to load.

    fitted = x[:: x.shape[0] // FITTED_ROWS + 1]
    directions = randomized_svd(fitted, min(count, fitted.shape[0]), random_state=0)[2]
    rows = x @ directions.T
    # Few directions hold a varying share of a text, and short rows would be near to all others.
    return rows if is_dense else rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def nearest_rows(queries: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """For each query, the positions of the nearest rows, shape (n, count). -1 stands for none."""
    if len(rows) <= EXACT_ROWS:
        from sklearn.neighbors import NearestNeighbors

        search = NearestNeighbors(n_neighbors=min(count, len(rows))).fit(rows)
        return search.kneighbors(queries, return_distance=False)
    import faiss

    rows = np.ascontiguousarray(rows, np.float32)
    centres = faiss.IndexHNSWFlat(rows.shape[1], 32)
    centres.hnsw.efSearch = 4 * CELLS_SEARCHED
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # Several threads would build another index in every run.
    centres.add(rows[::ROWS_PER_CELL])
    faiss.omp_set_num_threads(threads)
    index = faiss.IndexIVFFlat(centres, rows.shape[1], centres.ntotal)
    index.add(rows)
    index.nprobe = CELLS_SEARCHED
    return index.search(np.ascontiguousarray(queries, np.float32), count)[1]


def shared_counts(nearest: np.ndarray) -> np.ndarray:
    """For each row and each of its nearest rows, how many nearest rows the two have in common."""
    blocks = np.array_split(nearest, len(nearest) // ROWS_AT_ONCE + 1)
    alike = (nearest[block][..., None] == block[:, None, None, :] for block in blocks)
    return np.concatenate([np.count_nonzero(pairs, axis=(2, 3)) for pairs in alike])
