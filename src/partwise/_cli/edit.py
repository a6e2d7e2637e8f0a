"""`partwise edit`."""


def edit() -> None:
    raise NotImplementedError
