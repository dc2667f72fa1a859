from .graph.step import CRFGibbs as CRFGibbs
from .plots.convergence import plot_convergence as plot_convergence
from .plots.weights import plot_weights as plot_weights
from .stats.summary import ConvergenceWarning as ConvergenceWarning
from .stats.summary import summary as summary
from .stats.truncation import TruncationWarning as TruncationWarning
