from types import SimpleNamespace

import numpy as np
import pytest
import torch

from trainables.segmentation.surface import surface_dice_and_hd95, surface_metrics


def box(top, left, height=100, width=120):
    mask = np.zeros((300, 400), bool)
    mask[top : top + height, left : left + width] = True
    return mask


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "predicted", [box(3, 20), box(0, 0, 300, 9) | box(40, 44), box(9, 9, 1, 1)]
)
def test_they_are_monais_own_metrics(predicted):
    from monai.metrics import compute_hausdorff_distance, compute_surface_dice

    truth = box(0, 12)
    pair = [torch.tensor(mask)[None, None] for mask in (predicted, truth)]
    surface_dice = compute_surface_dice(*pair, [5], include_background=True).item()
    hd95 = compute_hausdorff_distance(*pair, include_background=True, percentile=95).item()
    assert surface_dice_and_hd95(predicted, truth) == pytest.approx((surface_dice, hd95), rel=1e-5)


def test_empty_truths_are_left_out_and_an_empty_prediction_is_the_worst_there_is():
    target, nothing = box(5, 5), box(0, 0, 0)

    def metrics(*pairs):
        return surface_metrics(
            SimpleNamespace(loaded=SimpleNamespace(masks=lambda _: pairs)), "val"
        )

    found = metrics((target, target), (nothing, target), (target, nothing))
    assert found == {"surface_dice": 50, "hd95": 500 / 2, "false_negatives": 50}
    assert metrics((target, nothing)) == {}


@pytest.mark.without_report
def test_a_sweep_takes_it_as_an_added_metric(sweep):
    small = ["tasks=generated_polyp", "methods=mean_mask", "seeds=1", "scoring_images=2"]
    metric = "metrics=trainables.segmentation.surface:surface_metrics"
    swept = sweep(*small, metric, "executor=inline", "mlflow.enabled=false")
    assert swept.status == 0, swept.said
    assert "hd95" in {*swept.table("scores").metric}
