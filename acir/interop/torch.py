"""Formulas and probabilistic circuits as differentiable functions of their weights, in PyTorch.

Kernels compute in float64, and results come back in the type of the weights, on their device. There are no second
derivatives.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from acir.errors import AcirError, EvidenceError
from acir.ir import Formula, ProbabilisticCircuit
from acir.ir.weighted import sum_edges
from acir.learn.circuit_family import CircuitFamily
from acir.learn.data import Data
from acir.learn.job import Job
from acir.queries.formula_kernel import FormulaKernel
from acir.queries.pairs import distribution
from acir.runtime.evidence import encode
from acir.runtime.schema import Schema

try:
    import torch
except ImportError as error:
    raise ImportError("acir.interop.torch needs PyTorch: install acir with its `torch` extra.") from error


def weighted_count(
    formula: Any, weights: torch.Tensor, *, log: bool = False, log_weights: bool = False
) -> torch.Tensor:
    """As a compiled formula's own method, for `weights` of the shape (..., variables, 2)."""
    if not isinstance(formula, FormulaKernel):
        hint = " Compile it once, with acir.compile." * isinstance(formula, Formula)
        raise AcirError(f"weighted_count takes a compiled formula, not {type(formula).__name__}.{hint}")
    if not torch.is_tensor(weights) or not weights.is_floating_point() or weights.ndim < 2:
        raise EvidenceError("the weights must be a tensor of floats, in the shape (..., variables, 2).")
    rows = weights.reshape(weights.shape[:-2].numel(), *weights.shape[-2:])
    return _Count.apply(rows, formula, log, log_weights).reshape(weights.shape[:-2])


def semantic_loss(formula: Any, logits: torch.Tensor) -> torch.Tensor:
    """-log P(formula) for each row, where each variable is true with the sigmoid of its logit, independently."""
    if not torch.is_tensor(logits) or not logits.is_floating_point() or not logits.ndim:
        raise EvidenceError("the logits must be a tensor of floats, in the shape (..., variables).")
    logs = torch.nn.functional.logsigmoid(torch.stack([-logits, logits], dim=-1))
    return -weighted_count(formula, logs, log_weights=True)


class _Count(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, weights: torch.Tensor, kernel: FormulaKernel, log: bool, log_weights: bool) -> Any:
        rows = weights.detach().to(torch.float64)
        given = rows if rows.is_cuda and kernel.device == "cuda" else rows.cpu().numpy()
        if not context.needs_input_grad[0]:
            return _like(weights, kernel.weighted_count(given, log=log, log_weights=log_weights))
        counts, gradients = kernel.weighted_count_and_gradient(given, log=log, log_weights=log_weights)
        context.save_for_backward(_like(rows, gradients))
        return _like(weights, counts)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, slopes: torch.Tensor) -> Any:
        slopes = slopes[:, None, None]  # A row that the loss leaves out adds nothing, even if its derivatives are NaN.
        return torch.where(slopes == 0, 0.0, slopes * context.saved_tensors[0]).to(slopes.dtype), None, None, None


class CircuitModule(torch.nn.Module):  # type: ignore[misc]
    """Gives each row's log-probability. Its `logits` are the weights of each sum that has several, before a softmax.

    It takes what `acir.distribution` does, and the options `threads` and `max_memory`. Gaussians stay as they are, and
    a binomial's weights are not tied.
    """

    def __init__(self, model: Any, **options: Any) -> None:
        super().__init__()
        self._model, self._options = replace(distribution(model), binomials=np.empty(0, np.int64)), options
        circuit, self._schema = self._model.circuit, Schema(self._model.variables, boolean=True)
        parents = circuit.parents()
        edges = np.flatnonzero(sum_edges(circuit) & (np.diff(circuit.offsets)[parents] > 1))
        self.logits = torch.nn.Parameter(torch.tensor(self._model.log_weights[edges]))
        self.register_buffer("sums", torch.tensor(np.unique(parents[edges], return_inverse=True)[1]), persistent=False)

    def forward(self, rows: Any) -> torch.Tensor:
        """The rows are a tensor or an array of codes, with -1 or NaN for what is not observed, or a data frame."""
        if torch.is_tensor(rows):  # numpy has no bfloat16.
            rows = (rows.float() if rows.dtype == torch.bfloat16 else rows).detach().cpu().numpy()
        cases = encode(self._schema, rows)
        if cases.weights is not self._schema.unit_weights:
            raise EvidenceError("a CircuitModule takes observations, but no sets of states or likelihoods.")
        data, logs = Data(self._schema, cases.part(slice(None)), np.ones(cases.rows)), self._log_weights()
        found = _LogProb.apply(logs, self._family(logs), data).to(self.logits.dtype)
        return found[0] if cases.single else found

    def model(self) -> ProbabilisticCircuit:
        """The circuit with its present weights, to compile or to save."""
        family = self._family(self._log_weights())
        return family.model(family.start)

    def _log_weights(self) -> torch.Tensor:
        if not self.logits.isfinite().all():
            raise EvidenceError("the circuit's logits must be finite. Has the optimiser diverged?")
        logits, sums = self.logits.to(torch.float64), self.sums
        shifted = (
            logits - torch.zeros_like(logits).scatter_reduce(0, sums, logits.detach(), "amax", include_self=False)[sums]
        )
        return shifted - torch.zeros_like(logits).index_add(0, sums, shifted.exp())[sums].log()

    def _family(self, logs: torch.Tensor) -> CircuitFamily:
        """Its kernels are kept with the circuit, so this compiles nothing again."""
        blank = Data(self._schema, self._schema.blank, np.ones(1))
        return CircuitFamily(self._model, blank, 0.0, Job(**self._options), logs=logs.detach().cpu().numpy())


class _LogProb(torch.autograd.Function):  # type: ignore[misc]
    """The derivative by an edge's log-weight is how often the row passes it."""

    @staticmethod
    def forward(context: Any, logs: torch.Tensor, family: CircuitFamily, data: Data) -> Any:
        context.family, context.data = family, data
        return _like(logs, family.log_probs(family.start, data) if len(data) else np.empty(0))

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, slopes: torch.Tensor) -> Any:
        family, count = context.family, len(context.family.start.logs)
        data = replace(context.data, weights=slopes.detach().cpu().contiguous().numpy())
        return (
            _like(slopes, family.statistics(family.start, data)[:count] if len(data) else np.zeros(count)),
            None,
            None,
        )


def _like(model: torch.Tensor, array: Any) -> torch.Tensor:
    return torch.as_tensor(array).to(model.device, model.dtype)
