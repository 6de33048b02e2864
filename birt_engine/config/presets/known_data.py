"""What is known of the named data sets without opening them."""

from typing import NamedTuple


class KnownData(NamedTuple):
    class_names: list[str]
    train_counts: list[int]
    test_counts: list[int] | None  # None: a share of the training images is held out
    channels: int


_CIFAR10 = "airplane automobile bird cat deer dog frog horse ship truck"
_CIFAR100 = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus
    butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch
    crab crocodile cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo
    keyboard lamp lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain mouse
    mushroom oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate poppy
    porcupine possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper
    snail snake spider squirrel streetcar sunflower sweet_pepper table tank telephone television
    tiger tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""

KNOWN_DATA = {
    "digits": KnownData(
        list("0123456789"), [178, 182, 177, 183, 181, 182, 181, 179, 174, 180], None, channels=1
    ),
    "cifar10": KnownData(_CIFAR10.split(), [5000] * 10, [1000] * 10, channels=3),
    "cifar100": KnownData(_CIFAR100.split(), [500] * 100, [100] * 100, channels=3),
}
