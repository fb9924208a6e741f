"""Estimates the mean reward of an unscored system, from scored responses of others to the same prompts.

This code travels with a checkpoint. It is flat, and imports nothing from the rest of the package. It follows the paper
"Amortized Off-Policy Evaluation for LLMs", which calls the log mu, the candidate pi, and a mean reward V.

Terms:

    log, history    today's scored system, and earlier ones
    candidate       the unscored system; also called the target
    reward, label   a response's true score; one that was bought for a candidate's response
    signal          a cheap score that every response has, such as a judge's
    pool            a data set in which many systems are scored, for training or measuring
    cell            one system's response to one prompt. A history may have missing cells.
    gap             a difference in mean reward: between a system and the other scored ones, on the same prompts
    case            all that a system was asked and is graded on: id, prompt, reference, options, attachments
    twin            the same response to the same case
    novel           of a response: no other system's twin of it is scored
    open            novel, and not the log's own response. The other responses' rewards count as known.
    unlabelled      open, and still without a reward after the labels
    unit            the rows with one prompt id, or else one prompt text. They weigh 1 together.
    group           copies of a prompt, for cross-fitting
    cluster         units that were sampled together
    unread          of a row: its texts were not embedded, because the input is very large

Generation 2, in the order in which data passes through it:

    rows        rows, columns, cases, sentinels, history, history_checks, boilerplate, chat, turns, parts
    records     texts, answers, fragments, and the encoder's files; an `observation` holds them
    features    grid, grid_inputs, grid_features, likeness, faults, support; grid_rewards and signals read the rewards
    network     grid_network: cells, cell_attention, habits, context_ridge, system_process; beside it, pooled_ridge
    belief      forecast, track_record, grid_calibration, belief, unsupported
    answer      conclusion: labelled_mean, survey, bayes, error_bars

Generation 1 goes from the records through features, pair_likeness, network, calibration, pair_labels and posterior.
The four files that end in _pfn_ope are what transformers loads.
"""
