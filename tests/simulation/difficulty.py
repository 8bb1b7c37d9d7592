"""How hard a simulated cohort is for a linear model on the paper's 95 features.

python -m tests.simulation.difficulty MANIFEST
"""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from prostate_da.exams.features import compute_features
from prostate_da.exams.loading import load_lesions
from prostate_da.features.extract import feature_names
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.manifest.reading import read_manifest

SEQUENCES = "t2", "adc", "dce"
PAPER_RECIPE = FeatureRecipe(normalise=False, context=False)
TRAINING_SHARE = 0.04


def labelled_tables(records):
    """Each exam's features and labels."""
    names = tuple(feature_names(SEQUENCES, PAPER_RECIPE))
    plan = FeaturePlan(SEQUENCES, PAPER_RECIPE, names)
    exams = []
    for record in records:
        features = compute_features(record, plan)
        anatomy = features.anatomy
        exams.append((features.table, load_lesions(record, anatomy, [])[anatomy.mask]))
    return exams


def fit(exams):
    tables, labels = (np.concatenate(part) for part in zip(*exams, strict=True))
    drawn = np.random.default_rng(0).random(len(labels)) < TRAINING_SHARE
    model = make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky"))
    return model.fit(tables[drawn].astype(float), labels[drawn])


def aucs(scored):
    """The pooled AUC and the mean over patients with cancer, of (labels, scores) pairs."""
    pooled = roc_auc_score(*(np.concatenate(part) for part in zip(*scored, strict=True)))
    return pooled, np.mean([roc_auc_score(*pair) for pair in scored if pair[0].any()])


def cross_validated(exams):
    scored = []
    for training, held_out in KFold(5, shuffle=True, random_state=0).split(exams):
        scored += _scored(fit([exams[i] for i in training]), [exams[i] for i in held_out])
    return aucs(scored)


def unadapted(source, target):
    return aucs(_scored(fit(source), target))


def _scored(model, exams):
    return [(labels, model.decision_function(table)) for table, labels in exams]


if __name__ == "__main__":
    manifest = read_manifest(sys.argv[1])
    source, target = (labelled_tables(manifest.of_scanner(name)) for name in ("1.5T", "3T"))
    for name, exams in (("1.5T", source), ("3T", target)):
        labels = np.concatenate([labels for _, labels in exams])
        print(f"{name}: {labels.size} voxels, {labels.mean():.1%} cancer")
        print(
            "  cross-validated: pooled {:.3f}, per patient {:.3f}".format(*cross_validated(exams))
        )
    print(
        "1.5T on 3T, unadapted: pooled {:.3f}, per patient {:.3f}".format(
            *unadapted(source, target)
        )
    )
