"""Statistics as pure functions of arrays.

Metrics take `counts` (lesions, resamples): how often each lesion is drawn. They return one value per resample.
"""
