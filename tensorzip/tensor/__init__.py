"""Tensor decompositions: pure mathematics on arrays of any array API library."""

from tensorzip.core.arguments import INITS, Init
from tensorzip.tensor.arguments import usable_ranks
from tensorzip.tensor.cp import cp_als, cp_rank
from tensorzip.tensor.hooi import hooi
from tensorzip.tensor.hosvd import hosvd
from tensorzip.tensor.incremental import block_ranks, block_terms, incremental_cp, incremental_hooi
from tensorzip.tensor.models import CPModel, Model, TuckerModel
from tensorzip.tensor.operand import Operand
from tensorzip.tensor.products import fold, mode_product, unfold
from tensorzip.tensor.projection import project, residual

__all__ = [
    "INITS",
    "CPModel",
    "Init",
    "Model",
    "Operand",
    "TuckerModel",
    "block_ranks",
    "block_terms",
    "cp_als",
    "cp_rank",
    "fold",
    "hooi",
    "hosvd",
    "incremental_cp",
    "incremental_hooi",
    "mode_product",
    "project",
    "residual",
    "unfold",
    "usable_ranks",
]
