"""Hugging Face's detection transformers, with the configuration files that stand beside an export."""

import os

import torch
import transformers as hf
from seeding import Head, seed

# D-FINE checks its shapes with an operator that the newer exporter cannot write.
os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"

TRAINED = {"detr": "facebook/detr-resnet-50"}
LAST = slice(-1, None)
# What a block adds to its input is the smaller part, as after training.
BRANCHES = Head(r"(out_proj|o_proj|output_proj|fc2|output\.dense)$", 0.3, most_gain=0.3)
SOFTMAX_HEADS = [
    Head(r"class_labels_classifier(\.layers\.2)?$", 3, positives=130, background=LAST),
    # DETR's queries start alike, and only where they first look sets them apart.
    Head(r"layers\.0\.encoder_attn\.q_proj", 2),
    Head(r"layers\.0\.encoder_attn\.(out|o)_proj", 1),
    Head(r"bbox_predictor\.layers\.2", 0.4, -0.3),
    BRANCHES,
]
SIGMOID_HEADS = [
    Head("enc_score_head", 1.5, positives=200),
    # The anchors are so small that a pixel's error would spoil an IoU.
    Head(r"bbox_head\.layers\.2", 0.15, (0, 0, 1.5, 1.5)),
    Head(r"bbox_embed\.\d\.layers\.2", 0.15),
    Head("sampling_offsets", 0.3),
    Head(r"reg_conf\.layers\.1", 0.1),
    BRANCHES,
]
SMALL_DECODER = {"num_labels": 80, "decoder_layers": 3, "hidden_expansion": 0.5}


def detr():
    backbone = hf.ResNetConfig(out_features=["stage4"])
    model = hf.DetrForObjectDetection(hf.DetrConfig(num_labels=91, backbone_config=backbone))
    torch.nn.init.normal_(model.model.query_position_embeddings.weight)
    return model, hf.DetrImageProcessor(size={"shortest_edge": 320, "longest_edge": 512}), SOFTMAX_HEADS


def yolos():
    config = hf.YolosConfig(
        num_labels=91,
        hidden_size=192,
        num_attention_heads=3,
        intermediate_size=768,
        image_size=[800, 1333],
        use_mid_position_embeddings=False,
    )
    model = hf.YolosForObjectDetection(config)
    for name, parameter in model.named_parameters():
        if name.endswith(("tokens", "position_embeddings")):
            torch.nn.init.normal_(parameter, std=0.5)
    return model, hf.YolosImageProcessor(size={"shortest_edge": 256, "longest_edge": 512}), SOFTMAX_HEADS


def rt_detr():
    backbone = hf.RTDetrResNetConfig(
        layer_type="basic", depths=[2, 2, 2, 2], hidden_sizes=[64, 128, 256, 512], out_indices=[2, 3, 4]
    )
    config = hf.RTDetrConfig(backbone_config=backbone, encoder_in_channels=[128, 256, 512], **SMALL_DECODER)
    processor = hf.RTDetrImageProcessor(size={"height": 320, "width": 320})
    return hf.RTDetrForObjectDetection(config), processor, SIGMOID_HEADS


def d_fine():
    backbone = hf.HGNetV2Config(
        hidden_sizes=[64, 256, 512, 1024],
        stem_channels=[3, 16, 16],
        stage_in_channels=[16, 64, 256, 512],
        stage_mid_channels=[16, 32, 64, 128],
        stage_out_channels=[64, 256, 512, 1024],
        stage_num_blocks=[1, 1, 2, 1],
        stage_numb_of_layers=[3, 3, 3, 3],
        use_learnable_affine_block=True,
        out_indices=[2, 3, 4],
    )
    config = hf.DFineConfig(
        backbone_config=backbone, encoder_in_channels=[256, 512, 1024], depth_mult=0.34, **SMALL_DECODER
    )
    processor = hf.RTDetrImageProcessor(size={"height": 320, "width": 320})
    return hf.DFineForObjectDetection(config), processor, SIGMOID_HEADS


MODELS = {"detr_seeded": detr, "yolos": yolos, "rt_detr": rt_detr, "d_fine": d_fine}


class Outputs(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixels):
        result = self.model(pixel_values=pixels)
        return result.logits, result.pred_boxes


def pixels_of(processor, picture):
    return processor(images=picture, return_tensors="pt")["pixel_values"]


def make(name, picture):
    if name in TRAINED:
        model = hf.AutoModelForObjectDetection.from_pretrained(TRAINED[name])
        return model.eval(), hf.AutoImageProcessor.from_pretrained(TRAINED[name])
    model, processor, heads = MODELS[name]()
    seed(model.eval(), lambda: model(pixel_values=pixels_of(processor, picture)), heads)
    if heads is SIGMOID_HEADS:
        # As after training, the queries that are only just chosen then end with low scores.
        for head in model.model.decoder.class_embed:
            head.load_state_dict(model.model.enc_score_head.state_dict())
        with torch.no_grad():
            logits = model(pixel_values=pixels_of(processor, picture)).logits
            model.model.decoder.class_embed[-1].bias -= logits.flatten().topk(30).values[-1]
    return model, processor


def export(name, folder, pictures):
    model, processor = make(name.removesuffix("_dynamo"), pictures[0])
    model.config.save_pretrained(folder)
    processor.save_pretrained(folder)
    sizes = {2: "height", 3: "width"} if processor.size.get("shortest_edge") else {}
    if name.endswith("_dynamo"):
        # The default since PyTorch 2.9. It puts the weights in a file of their own.
        options = {"dynamo": True, "verbose": False}
    else:
        axes = {"pixel_values": {0: "batch"} | sizes, "logits": [0], "pred_boxes": [0]}
        options = {"dynamo": False, "opset_version": 17, "dynamic_axes": axes}
    torch.onnx.export(
        Outputs(model).eval(),
        (pixels_of(processor, pictures[0]),),
        folder / "model.onnx",
        input_names=["pixel_values"],
        output_names=["logits", "pred_boxes"],
        **options,
    )
    for picture in pictures:
        pixels = pixels_of(processor, picture)
        # The object-detection pipeline makes the same calls, and then truncates the corners to integers.
        result = processor.post_process_object_detection(
            model(pixel_values=pixels), threshold=0.2, target_sizes=[picture.size[::-1]]
        )[0]
        yield {"pixel_values": pixels}, result["boxes"], result["scores"], result["labels"]
