"""The papers' formulas with every n x n matrix written out. Nothing here uses skda."""

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist


def scaled(Xs, Xt, unit=False):
    X = np.vstack([Xs, Xt])
    X = X - X.mean(0)
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    return X / (lengths if unit else np.sqrt(np.mean(lengths**2)))


def kernel(X, name):
    return X @ X.T if name == "linear" else np.exp(-cdist(X, X, "sqeuclidean") / 2)


def mmd_matrix(ys, yt, marginal=1.0, conditional=1.0):
    def term(source, target):
        e = np.r_[source / source.sum(), -1.0 * target / target.sum()]
        return np.outer(e, e)

    M = marginal * term(np.ones(len(ys)), np.ones(len(yt)))
    M += conditional * sum(term(ys == c, yt == c) for c in set(ys) & set(yt))
    return M / np.linalg.norm(M)


def pencil(F, M, penalty, k):
    """The top vectors of ``F' H F w = phi (F' M F + penalty) w``."""
    H = np.eye(len(F)) - 1 / len(F)
    return linalg.eigh(F.T @ H @ F, F.T @ M @ F + penalty)[1][:, ::-1][:, :k]


def laplacian(X, p, metric):
    W = np.zeros((len(X), len(X)))
    for i, row in enumerate(cdist(X, X, metric)):
        W[i, np.argsort(row)[1 : p + 1]] = 1
    W = np.maximum(W, W.T)
    return np.eye(len(X)) - W / np.sqrt(np.outer(W.sum(1), W.sum(1)))


def geodesic_flow(Ps, Pt):
    """The mean projector along the geodesic, by Grassmann's logarithm and Gauss quadrature."""
    U, tangents, Vt = linalg.svd(Pt @ linalg.inv(Ps.T @ Pt) - Ps, full_matrices=False)
    angles, G = np.arctan(tangents), 0
    for node, weight in zip(*np.polynomial.legendre.leggauss(30), strict=True):
        t = (node + 1) / 2
        basis = Ps @ Vt.T * np.cos(t * angles) + U * np.sin(t * angles)
        G = G + weight / 2 * basis @ basis.T
    return G


def pca(X, k):
    return linalg.svd(X - X.mean(0), full_matrices=False)[2][:k].T
