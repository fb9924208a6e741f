"""The code that travels with a checkpoint. It is flat, and imports nothing from the rest of the package.

docs/method.md defines the terms. The files, in the order in which data passes through them:

    rows        rows, columns, history, history_checks, boilerplate, chat, turns, parts
    records     texts, answers, fragments, and the encoder's files; an `observation` holds them
    features    grid, grid_inputs, grid_features, likeness, faults, support; grid_rewards and signals read the rewards
    network     grid_network: cells, cell_attention, habits, context_ridge, system_process
    belief      forecast, track_record, grid_calibration, belief, unsupported
    answer      conclusion: labelled_mean, survey, bayes, error_bars

Generation 1 goes from the records through features, pair_likeness, network, calibration, pair_labels and posterior.
The four files that end in _pfn_ope are what transformers loads.
"""
