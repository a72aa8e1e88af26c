"""The settings of a classifier. ``docs/recipes.md`` explains each."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fgvc_dask.errors import Error
from fgvc_dask.networks.sources import DEFAULT_MODEL
from fgvc_dask.recipes.channels import Channel, Descriptor, Name
from fgvc_dask.recipes.loading import RecipeSource, Settings, load_recipe
from fgvc_dask.recipes.pretrained import Network


class Recipe(Settings):
    descriptors: dict[Name, Annotated[Descriptor, Field(discriminator="kind")]]
    channels: tuple[Channel, ...] = Field(min_length=1)
    fusion: Literal["learned", "product"] = "learned"
    #: The network descriptor that maps the object. By default the shipped object finder does.
    foreground: str | None = None

    @property
    def used(self) -> dict[str, Descriptor]:
        """The descriptors that some channel takes."""
        return {c.descriptor: self.descriptors[c.descriptor] for c in self.channels}

    @property
    def networks(self) -> dict[str, Network]:
        return {name: d for name, d in self.descriptors.items() if isinstance(d, Network)}

    @property
    def is_supervised(self) -> bool:
        return any(channel.is_supervised for channel in self.channels)

    @property
    def needs_map(self) -> bool:
        return any(descriptor.needs_map for descriptor in self.used.values())

    @property
    def enough_pixels(self) -> float:
        """The size past which the recipe would shrink an image anyway."""
        return max(descriptor.enough_pixels for descriptor in self.used.values())

    def vector_length(self, channel: Channel) -> int:
        return channel.vector_length(self.descriptors[channel.descriptor])

    def pinned(self, model: str | None = None) -> Self:
        """With only what is used, and each network fixed: ``model``, if that is given."""
        needed = [*self.used, self.foreground]
        descriptors = {name: d for name, d in self.descriptors.items() if name in needed}
        networks = {name: d for name, d in self.networks.items() if name in needed}
        if model and not networks:
            raise Error("This recipe has no network for --model to replace: choose deep or hybrid.")
        for name, network in networks.items():
            descriptors[name] = (network.with_model(model) if model else network).pinned()
        return self.model_copy(update={"descriptors": descriptors})

    def found_at(self, model: str | None) -> Self:
        """A stored recipe, with its network where the user says that it is."""
        if model and not self.networks:
            raise Error("This classifier has no network: leave out --model.")
        if not model:
            return self
        # Beside another network, the default one is not what the user means.
        others = {network.model for network in self.networks.values()} - {DEFAULT_MODEL}
        meant = others or {DEFAULT_MODEL}
        return self.with_networks(lambda n: n.found_at(model) if n.model in meant else n)

    def with_networks(self, change: Callable[[Network], Network]) -> Self:
        changed = {name: change(network) for name, network in self.networks.items()}
        return self.model_copy(update={"descriptors": self.descriptors | changed})

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        names = [channel.name for channel in self.channels]
        for channel in self.channels:
            if names.count(channel.name) > 1:
                raise ValueError(f"the channel {channel.name} has the name of another")
            if channel.descriptor not in self.descriptors:
                raise ValueError(
                    f"the channel {channel.name} takes {channel.descriptor!r}, which is not one "
                    f"of {', '.join(self.descriptors)}"
                )
            if problem := channel.mismatch(self.descriptors[channel.descriptor]):
                raise ValueError(f"the channel {channel.name} {problem}")
        if self.foreground and self.foreground not in self.networks:
            raise ValueError(f"foreground must name a network descriptor, not {self.foreground!r}")
        return self


def load(source: RecipeSource) -> Recipe:
    return load_recipe(Recipe, "classification", source)
