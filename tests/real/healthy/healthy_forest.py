"""scikit-learn: a split, a scaler, a random forest and a cross-validated linear model."""

from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def main():
    features, labels = make_classification(100_000, 60, flip_y=0.2, random_state=0)
    print(cross_val_score(make_pipeline(StandardScaler(), LogisticRegression()), features, labels, cv=3).mean())
    forest = RandomForestClassifier(60, max_features=1, max_samples=0.3, random_state=0).fit(features, labels)
    print(forest.score(features[:5000], labels[:5000]))


main()
