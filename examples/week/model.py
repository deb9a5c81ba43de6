SCALE = 1


def signal(mass: int, seed: int) -> int:
    return SCALE * mass + seed
