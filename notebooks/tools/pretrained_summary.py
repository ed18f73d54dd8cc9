"""Judge the same noisy photographs from scratch and on a backbone, for notebook 06's figure."""

import pandas as pd
from sklearn.metrics import f1_score

import svlib
from svlib.audit.photos import BACKBONE, Pictures, embed
from svlib.audit.scratch import recipe
from svlib.results import SHIPPED
from svlib.runtime.device import describe, pick_device

SIZES, TEST_SIZE, SEED = [250, 500, 1000, 2000, 4000], 1000, 1


def main() -> None:
    whole = svlib.load_dataset("cifar10", "worst", train_size=max(SIZES), test_size=TEST_SIZE)
    features, test_features = (embed(Pictures(x)) for x in (whole.x_train, whole.x_test))
    rows = []
    for size in SIZES:
        x, y, noisy = whole.x_train[:size], whole.y_train[:size], whole.is_noisy[:size]
        data = svlib.Data(x, y)
        run = svlib.train(data, seed=SEED, **recipe(data))
        classifier = svlib.SmallVoteClassifier(random_state=SEED).fit(features[:size], y)
        outcomes = {
            "from scratch": (
                svlib.find_label_errors(x, y, backbone="scratch", seed=SEED),
                run.predict(whole.x_test).argmax(1).numpy(),
            ),
            "on a backbone": (classifier.report_, classifier.predict(test_features)),
        }
        for judge, (report, guesses) in outcomes.items():
            scores = f1_score(noisy, report.flagged), (guesses == whole.y_test).mean()
            rows.append((judge, size, *scores))
    table = pd.DataFrame(rows, columns=["judge", "images", "noisy_f1", "test_accuracy"]).round(4)
    table["scale"] = (
        f"CIFAR-10N worst, {TEST_SIZE:,} test images, seed {SEED}, {BACKBONE}; "
        + describe(pick_device())
    )
    table.to_csv(SHIPPED / "cifar10n" / "pretrained.csv", index=False)


if __name__ == "__main__":
    main()
