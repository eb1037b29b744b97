"""Draws speed-ups as SVG bars, in middle tones on no background, so that they suit light and dark pages."""

import math

INK = "#7d8590"
COLOURS = ("#3b82d6", "#d9822b")
WIDTH, LEFT, RIGHT, TOP = 720, 140, 60, 44
BAR, GAP = 16, 14


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = INK) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def draw(speed_ups: dict[str, dict[int, float | None]], caption: str) -> str:
    """The figures are by network, then by batch."""
    batches = sorted({batch for bars in speed_ups.values() for batch in bars})
    most = math.ceil(max(value or 1 for bars in speed_ups.values() for value in bars.values()))
    unit, pitch = (WIDTH - LEFT - RIGHT) / most, BAR * len(batches) + GAP
    bottom = TOP + pitch * len(speed_ups)
    parts = [text((LEFT + WIDTH - RIGHT) / 2, bottom + 40, caption, "middle")]
    for tick in range(most + 1):
        x, style = LEFT + tick * unit, 'stroke-dasharray="4 3"' if tick == 1 else 'opacity="0.25"'
        parts.append(f'<path d="M{x:.0f} {TOP - GAP / 2}V{bottom}" stroke="{INK}" {style}/>')
        parts.append(text(x, bottom + 17, "1x: PyTorch" if tick == 1 else f"{tick}x", "middle"))
    for row, name in enumerate(speed_ups):
        parts.append(text(LEFT - 10, TOP + row * pitch + (pitch - GAP) / 2 + 4, name, "end"))
    for place, (batch, colour) in enumerate(zip(batches, COLOURS, strict=False)):
        parts.append(f'<rect x="{LEFT + 100 * place}" y="12" width="12" height="12" fill="{colour}"/>')
        parts.append(text(LEFT + 100 * place + 18, 23, f"Batch {batch}"))
        for row, bars in enumerate(speed_ups.values()):
            value, y = bars.get(batch), TOP + row * pitch + place * BAR
            length = (value or 0) * unit
            parts.append(
                f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{BAR - 2}" fill="{colour}"/>'
            )
            parts.append(
                text(LEFT + length + 6, y + 12, f"{value:.2f}x" if value else "not measured", colour=colour)
            )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {bottom + 52}" '
        'font-family="sans-serif" font-size="13">\n' + "\n".join(parts) + "\n</svg>\n"
    )
