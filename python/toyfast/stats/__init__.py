"""The statistics that audits and diffs share, on numpy alone."""

from toyfast.stats.intervals import Interval, mean_interval, t_quantile
from toyfast.stats.significance import holm, sign_test

__all__ = ["Interval", "holm", "mean_interval", "sign_test", "t_quantile"]
