"""Holds the operations and parameters of `graph` against PyTorch's own counts, on models of many designs.

    pip install -e ".[torch]" transformers diffusers && pip install --no-deps timm==1.0.22
    python experiments/operation_counts.py

Exits with 1 if any count is off by over 1%.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from diffusers import DiTTransformer2DModel, UNet2DConditionModel
from torch.utils.flop_counter import FlopCounterMode
from transformers import BertConfig, BertForMaskedLM, WhisperConfig, WhisperForConditionalGeneration

import perfmodel as pm

sys.path.append(str(Path(__file__).parents[1] / "calibration"))
from converters.timm_models import timm_model

TIMM_MODELS = """resnet50 resnext50_32x4d densenet121 vgg16 inception_v3 mobilenetv3_large_100 tf_efficientnet_b0
    regnety_016 convnext_tiny nfnet_l0 hrnet_w18_small repvgg_a0 xception41 skresnet18 tresnet_m vit_base_patch16_224
    deit3_small_patch16_224 swin_tiny_patch4_window7_224 swinv2_tiny_window8_256 maxvit_nano_rw_256 coat_lite_tiny
    cait_xxs24_224 xcit_nano_12_p16_224 levit_128s mixer_b16_224 mobilevit_s eva02_tiny_patch14_224 volo_d1_224
    halonet26t lambda_resnet26t sequencer2d_s crossvit_9_240""".split()

Case = tuple[str, torch.nn.Module, Callable[[int], dict[str, Any]]]


def cases() -> Iterator[Case]:
    def floats(*shape: int) -> torch.Tensor:
        return torch.empty(shape, device="meta")

    def whole(*shape: int) -> torch.Tensor:
        return torch.zeros(shape, dtype=torch.long, device="meta")

    with torch.device("meta"):
        bert, whisper = BertForMaskedLM(BertConfig()), WhisperForConditionalGeneration(WhisperConfig(use_cache=False))
        unet, transformer = UNet2DConditionModel(cross_attention_dim=768), DiTTransformer2DModel()
    yield "BERT", bert, lambda n: {"input_ids": whole(n, 128)}
    yield "Whisper", whisper, lambda n: {"input_features": floats(n, 80, 3000), "decoder_input_ids": whole(n, 32)}
    for name, model, condition in (
        ("Stable Diffusion's U-Net", unet, lambda n: {"encoder_hidden_states": floats(n, 77, 768)}),
        ("DiT", transformer, lambda n: {"class_labels": whole(n)}),
    ):
        image = "sample" if model is unet else "hidden_states"

        def inputs(n: int, image: str = image, condition: Any = condition) -> dict[str, Any]:
            return {image: floats(n, 4, 32, 32), "timestep": whole(n), "return_dict": False} | condition(n)

        yield name, model, inputs
    for name in TIMM_MODELS:
        model = timm_model(name)

        def images(n: int, shape: tuple[int, ...] = model.default_cfg["input_size"]) -> dict[str, Any]:
            return {"x": floats(n, *shape)}

        yield name, model, images


def main() -> None:
    chip, worst = pm.load_chip("h200"), 0.0
    for name, model, inputs in cases():
        exported = torch.export.export(model.eval(), (), inputs(2), strict=False)
        work: Any = pm.workload("graph", function=exported)
        with FlopCounterMode(display=False) as counter:
            exported.module()(**inputs(2))
        operations = work.plan(chip).geometry["operations"] @ [1, 2]
        parameters = work.exact_counts()["model_parameters"]
        errors = operations / counter.get_total_flops() - 1, parameters / sum(map(torch.numel, model.parameters())) - 1
        worst = max(worst, *map(abs, errors))
        print(
            f"{name:<32}{operations / 2e9:>9.2f} GFLOP {errors[0]:+.2%}{parameters / 1e6:>9.2f} M {errors[1]:+.2%}",
            *work.notes_on(chip)[:-1],
            flush=True,
        )
    sys.exit(worst > 0.01)


if __name__ == "__main__":
    main()
