import numpy as np
from matplotlib.colors import to_rgba, to_rgba_array

import hdpzoo as hz
from hdpzoo.processes import DirichletProcess, Franchise


def panel(figure):
    axes = figure.viz["plot"].item()
    axes.figure.canvas.draw()
    return axes


def test_darts_and_pieces_are_where_the_process_has_them():
    process = DirichletProcess(3, random_seed=0)
    process.sample(12)
    axes = panel(hz.plot_darts(process))
    widths = [path.get_extents().width for path in axes.collections[0].get_paths()]
    assert np.allclose(widths, process.weights)
    assert np.allclose(axes.lines[0].get_xdata(), process.darts)


def test_a_groups_pieces_take_the_colours_of_the_shared_ones():
    shared = DirichletProcess(3, random_seed=0)
    group = DirichletProcess(5, shared)
    group.sample(12)
    figure = hz.plot_group_sticks({r"$\oops$": group}, visuals={"remainder": False})
    top, below = (pieces.get_facecolor() for pieces in panel(figure).collections)
    assert np.array_equal(below, top[[shared.atoms.index(atom) for atom in group.atoms]])


def test_tables_are_coloured_by_dish_and_seat_their_customers():
    franchise = Franchise(2, 8, random_seed=0)
    franchise.seat(r"$\oops$", 60)
    franchise.seat(2, 5)
    axes, seating = panel(hz.plot_restaurants(franchise)), franchise.seating()
    colors = to_rgba_array([table.get_facecolor() for table in axes.patches])
    assert np.allclose(colors, [to_rgba(f"C{dish}") for dish in seating["dish"]])
    assert [len(chairs.get_offsets()) for chairs in axes.collections] == list(seating["customers"])
