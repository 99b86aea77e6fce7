"""Where a report answers each item of TRIPOD+AI (Collins et al. 2024). The items are named in our own few words."""

import pandas as pd

from dermprobe.baselines.evaluation.breakdowns import HOSPITAL, SUBGROUP
from dermprobe.baselines.evaluation.results import Results


def tripod_table(results: Results, is_trained: bool) -> pd.DataFrame:
    """`is_trained` says that the run fitted models of its own."""
    scopes = set(results.metrics["scope"])
    trained, hospitals, subgroups, test = is_trained, HOSPITAL in scopes, SUBGROUP in scopes, results.test is not None
    # The item, its topic, where it is answered, whether it is in this run, and what the author must add.
    items = [
        ("1–4", "Title, abstract, background, objectives", "", False, "All"),
        ("5", "Source and dates of the data", "", False, "All"),
        ("6a", "Setting and centres", "Table 1 by hospital", hospitals, "The setting"),
        ("6b", "Eligibility", "Flow diagram", True, "Who could enter the study"),
        ("6c", "Treatments", "", False, "All"),
        ("7", "Preparing the data", "Flow diagram; Methods", True, "What was done before dermprobe"),
        ("8", "Outcome", "First screen", True, "How, when and by whom it was judged"),
        ("9", "Predictors", "Methods", trained, "Why those, and how they were measured"),
        ("10", "Sample size", "Learning curve", not results.learning_curve.empty, "How the size was arrived at"),
        ("11", "Missing data", "Table 1; Methods", trained, "Why values are missing"),
        ("12a–c", "Partition, predictors, model building", "Methods", trained, ""),
        ("12d", "Handling differences between centres", "Methods", hospitals, ""),
        ("12e", "Measures of performance", "Methods; Performance", True, "Why those"),
        ("12f", "Updating the model", "", False, "Any that you did"),
        ("12g", "How predictions are made", "Methods; model/", trained, ""),
        ("13", "Class imbalance", "Methods", trained, ""),
        ("14", "Fairness", "Subgroups", subgroups, "Which groups matter, and why"),
        ("15", "Output and thresholds", "Methods; Thresholds", trained, "Why that rule"),
        ("16", "Training against test data", "Test set", test, "Differences in setting and eligibility"),
        ("17–19", "Ethics, open science, patient involvement", "", False, "All; run.json has settings and versions"),
        ("20a", "Flow of participants", "Flow diagram", True, "Those never entered in the table"),
        ("20b", "Characteristics", "Table 1", True, "Dates"),
        ("20c", "Test data beside training data", "Test set", test, ""),
        ("21", "Numbers in each analysis", "Table 1; Performance", True, ""),
        ("22", "The model itself", "model/", trained, "How others can get it"),
        ("23a", "Performance", "Performance; Subgroups", True, ""),
        ("23b", "Performance by centre", "Hospitals and shortcuts", hospitals, ""),
        ("24", "Results of updating", "", False, "Any"),
        ("25–27", "Interpretation, limitations, use in care", "", False, "All; see the worries on the first screen"),
    ]
    rows = [
        (item, topic, where if is_here else "Not here", left if is_here or not where else "All, if it applies")
        for item, topic, where, is_here, left in items
    ]
    return pd.DataFrame(rows, columns=["Item", "Topic", "Answered in", "Left to the author"])
