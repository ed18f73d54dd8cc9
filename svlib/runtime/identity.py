"""What decides a run's outcome, bar the hardware. Stores and checkpoints know their runs by it."""

import hashlib
import json

from torch import nn

from svlib.data.dataset import Data
from svlib.methods.registry import OPTIONS, Plan, default_options
from svlib.methods.selecting import SELECTORS
from svlib.runtime.attributes import attributes
from svlib.runtime.digest import digest
from svlib.selectors import Selector, SmallVote
from svlib.settings import Settings

type Identity = dict[str, object]
USE_ACES = {name for name, selector in SELECTORS.items() if issubclass(selector, SmallVote)}


def identify(data: Data, plan: Plan, seed: int) -> Identity:
    selector = plan.selector_name or None
    if isinstance(plan.selector, Selector):
        public = {k: v for k, v in attributes(plan.selector).items() if not k.startswith("_")}
        plain = {k: v for k, v in public.items() if isinstance(v, int | float | str)}
        selector = f"{selector}({plain})"
    return {
        "method": plan.name,
        "selector": selector,
        "method_version": plan.method.version,
        "seed": int(seed),
        **plan.settings.plain(),
        **plan.options,
        **own_code(plan),
        **{f"data {name}": value for name, value in data.fingerprint().items()},
    }


def own_code(plan: Plan) -> dict[str, str]:
    """Digests of the user's own method, selector and model, if there are any."""
    part = plan.method if plan.is_own else plan.selector
    own = [] if isinstance(part, str | None) else [part]
    packages = [part.__module__.partition(".")[0] for part in own]
    found, model = {}, plan.settings.model
    if isinstance(model, nn.Module):
        found["starting weights"] = digest(model)
        return found | {"own code": digest([own, list(map(type, model.modules()))], packages)}
    if own or callable(model):
        found["own code"] = digest([own, model if callable(model) else None], packages)
    return found


def essentials(identity: Identity) -> Identity:
    """Without the values that are defaults, so that a new setting or option orphans no run."""
    options = default_options(str(identity["method"]))
    defaults = Settings().plain() | options
    unused = OPTIONS.keys() - options.keys()  # format 1 lists every method's, for every run
    if "own code" not in identity and not USE_ACES & {identity["method"], identity["selector"]}:
        unused.add("tolerance")
    return {k: v for k, v in identity.items() if k not in unused and v != defaults.get(k)}


def key_of(identity: Identity) -> str:
    text = json.dumps(essentials(identity), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def differences(then: Identity, now: Identity) -> list[str]:
    old, new = essentials(then), essentials(now)
    names = [name for name in then | now if old.get(name) != new.get(name)]
    return [f"{name} was {then.get(name)!r}, now {now.get(name)!r}" for name in names]
