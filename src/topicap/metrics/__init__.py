"""Caption metrics, the `Metric` interface for adding your own, and confidence intervals."""

from topicap.metrics.metric import Metric

__all__ = ["Metric"]
