"""The training, test and deploy nets of a recipe."""

from pathlib import Path
from typing import Any

from caffe import TEST, TRAIN
from caffe import layers as L
from caffe import params as P
from caffe.proto import caffe_pb2

from ..data_prep.samples import UNLABELLED
from .blocks import Builder, Fields, Top, gaussian
from .methods import needs
from .recipe import Recipe
from .terms import Head

TEST_BATCH = 64
CLASSIFIER = "fc8_task"  # Not "fc8", which would load ImageNet's 1000 classes.


def builder(recipe: Recipe) -> Builder:
    return Builder(recipe.settings.frozen, recipe.pretrained, recipe.backbone.new_rate)


def transform(recipe: Recipe, training: bool) -> Fields:
    backbone = recipe.backbone
    fields = dict(backbone.transform)
    if backbone.crop:
        fields |= {"crop_size": backbone.crop, "mirror": training}
    if recipe.mean_file:
        fields["mean_file"] = str(recipe.mean_file)
    return fields


def input_shape(recipe: Recipe) -> tuple[int, ...]:
    crop = recipe.backbone.crop
    return (3, crop, crop) if crop else recipe.source.shape


def data(recipe: Recipe, lmdb: Path, rows: int, training: bool, **fields: Any) -> Top:
    if not recipe.cached and (preprocessing := transform(recipe, training)):
        fields["transform_param"] = preprocessing
    return L.Data(source=str(lmdb), backend=P.Data.LMDB, batch_size=rows, **fields)


def paired_labels(lmdb: Path, rows: int, **shuffling: Any) -> Top:
    """LMDBs of one size and stream shuffle alike, so these stay with their images."""
    return L.Data(source=str(lmdb), backend=P.Data.LMDB, batch_size=rows, shuffle=True, **shuffling)


def databases(recipe: Recipe) -> tuple[Path, Path, Path]:
    """The source, the target, and the target as it is tested."""
    return recipe.cached or (recipe.source.path, recipe.target.path, recipe.target.path)


def trunk(net: Builder, recipe: Recipe, images: Top) -> Top:
    return recipe.backbone.trunk(net, images, input_shape(recipe))


def classifier(net: Builder, recipe: Recipe, inputs: Top, with_trunk: bool) -> dict[str, Top]:
    """The backbone and the target classifier f_t: the part that is tested and deployed."""
    features = recipe.backbone.head(net, trunk(net, recipe, inputs) if with_trunk else inputs)
    last = features["fc7"]
    if "bottleneck" in needs(recipe.settings.method) - features.keys():
        narrow = net.linear("bottleneck", last, 128, gaussian(0.005), bias=0.1)
        last = features["bottleneck"] = net.relu("bottleneck_relu", narrow)
    features["fc8"] = net.linear(CLASSIFIER, last, len(recipe.classes))
    return features


def training_net(recipe: Recipe) -> Any:
    """The target's data layer has no label top: its labels cannot reach training."""
    net = builder(recipe)
    source, target, _ = databases(recipe)
    if recipe.source_labels:
        images = data(recipe, source, recipe.settings.batch[0], True, name="source", shuffle=True)
        labels = paired_labels(recipe.source_labels, recipe.settings.batch[0])
    else:
        images, labels = data(
            recipe, source, recipe.settings.batch[0], True, name="source", ntop=2, shuffle=True
        )
    adapts = recipe.settings.reads_target
    net.add("source_data" if adapts else "data", images)
    net.add("source_label", labels)
    if adapts:
        unlabelled = data(
            recipe,
            target,
            recipe.settings.batch[1],
            True,
            name="target",
            shuffle=True,
            shuffle_stream=1,
        )
        images = net.add(
            "data", L.Concat(images, net.add("target_data", unlabelled), name="both", axis=0)
        )
    if recipe.soft_labels:
        net.add(
            "soft_label",
            paired_labels(recipe.soft_labels, recipe.settings.batch[1], shuffle_stream=1),
        )
    head = Head(net, recipe, classifier(net, recipe, images, not recipe.cached))
    for term, weight in recipe.settings.terms.items():
        term.add(head, weight)
    withheld = {"loss_param": {"ignore_label": UNLABELLED}} if recipe.source_labels else {}
    net.add("class_loss", L.SoftmaxWithLoss(head.source_scores(), labels, **withheld))
    proto = net.spec.to_proto()
    read = {name for layer in proto.layer for name in layer.bottom}
    halves = (name for layer in proto.layer if layer.type == "Slice" for name in layer.top)
    if unread := [name for name in halves if name not in read]:  # Caffe would log every value.
        proto.layer.add(name="unread", type="Silence", bottom=unread)
    return proto


def testing_net(recipe: Recipe) -> Any:
    net = builder(recipe)
    source, _, test = databases(recipe)
    images, labels = data(
        recipe,
        test,
        TEST_BATCH,
        False,
        name="test",
        ntop=2,
        classes_from=str(source),
    )
    net.add("data", images)
    net.add("label", labels)
    net.add(
        "accuracy", L.Accuracy(classifier(net, recipe, images, not recipe.cached)["fc8"], labels)
    )
    return net.spec.to_proto()


def train_val_net(recipe: Recipe) -> Any:
    """Both nets in one, with the layers that they share written once."""
    training = list(training_net(recipe).layer)
    testing = list(testing_net(recipe).layer) if recipe.target.classes else []
    merged = caffe_pb2.NetParameter(name=f"{recipe.settings.method} on {recipe.settings.backbone}")

    def append(layer: Any, phase: int | None) -> None:
        merged.layer.append(layer)
        if phase is not None:
            merged.layer[-1].include.add(phase=phase)

    for layer in training:
        shared = layer in testing
        while shared and (earlier := testing.pop(0)) != layer:
            append(earlier, TEST)
        append(layer, None if shared else TRAIN)
    for layer in testing:
        append(layer, TEST)
    return merged


def trunk_net(recipe: Recipe) -> Any:
    net = Builder(int8=recipe.settings.int8)
    trunk(net, recipe, net.add("data", L.Input(shape={"dim": [1, *input_shape(recipe)]})))
    return net.spec.to_proto()


def int8_layers(recipe: Recipe) -> list[str]:
    layers = trunk_net(recipe).layer if recipe.settings.int8 else []
    return [layer.name for layer in layers if "int8: true" in str(layer)]


def deploy_net(recipe: Recipe, feature_width: int = 0) -> Any:
    """Stock layers only, so that any Caffe runs it. Given a width, it starts at the trunk's output."""
    net = builder(recipe)
    shape = (feature_width, 1, 1) if feature_width else input_shape(recipe)
    inputs = net.add("data", L.Input(shape={"dim": [1, *shape]}))
    logits = classifier(net, recipe, inputs, not feature_width)["fc8"]
    if recipe.softening != 1:
        logits = net.add("calibrated", L.Power(logits, scale=recipe.softening))
    net.add("prob", L.Softmax(logits))
    proto = net.spec.to_proto()
    proto.name = f"{recipe.settings.method} on {recipe.settings.backbone}"
    for layer in proto.layer:
        layer.ClearField("param")
        for options in (layer.convolution_param, layer.inner_product_param):
            if options.num_output:
                options.ClearField("weight_filler")
                options.ClearField("bias_filler")
    return proto
