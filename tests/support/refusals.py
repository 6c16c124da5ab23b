"""The example programs that the engines refuse, and why. All others must convert."""


def _by_program(by_reason):
    return {name: reason for reason, names in by_reason.items() for name in names.split()}


_ONNXRUNTIME = {
    "cannot catch exceptions": """
        try_except_else_finally finally_runs_on_return_and_continue reraise_from_nested_handlers
        own_context_manager_suppresses finally_that_leaves_overrides
        exceptions_with_live_temporaries finally_updates_what_nothing_reads_later star_on_lists
        double_star_on_dicts raise_from_sets_the_cause
    """,
    "cannot use a key that is known only at run time": """
        kmer_counts spatial_hash_with_tuple_keys reachable_set memoised_inner_recursion
        dict_with_removals_keeps_order set_is_visited_in_pythons_order breadth_first_search
        transition_table cached_helper
    """,
    "cannot compute with complex numbers": """
        complex_roots_with_cmath python_scalars_are_weak complex_scalars
        complex_division_by_zero_raises centred_power_spectrum demodulate_complex64
        spectral_derivative mandelbrot_with_masks
    """,
    "cannot call LAPACK": """
        harmonic_fit_by_lstsq matrix_square_root_by_eigh low_rank_by_svd
        gaussian_log_density_by_cholesky detrend_by_polyfit principal_components markov_chain
    """,
    "cannot express recursion": """
        adaptive_quadrature_of_lambda merge_sort minimax_mutual_recursion
        nested_functions_call_each_other recursive_descent tree_with_lists_of_children
    """,
    "cannot pick from a list of arrays by a position that is known only at run time": """
        match_stack_machine dijkstra_with_heapq stable_sorting_both_ways
        inheritance_and_dispatch word_counts integers_from_text
    """,
    "cannot keep linked structures": """
        cached_nested_functions search_tree recursive_generator walk_down_a_short_chain
        nested_functions_apart_call_each_other
    """,
    "cannot search or format text that is known only at run time": """
        match_class_patterns formatted_keys assorted_builtins strings_grow_from_constants
    """,
    "cannot compute with a random generator": """
        brownian_paths bootstrap_in_a_loop metropolis_chain resample_particles
    """,
    "cannot keep containers in a list whose length is known only at run time": """
        pascal_nested_lists both_ends_of_a_deque
    """,
    "cannot follow this write: which array or container it changes is known only at run time": """
        endless_generator_is_lazy dataclass_features
    """,
    "cannot iterate over a set": """
        set_algebra_and_mutation sets_shrink_and_unrelated_types_do_not_add
    """,
    "cannot form a product beyond 64 bits": "wide_hashes python_int_product_exceeds_int64",
    "cannot return a list of varying length that may hold an argument or a view of one": """
        history_list_of_arrays
    """,
    "cannot compute this function of `math`": "float_mathematics",
    "cannot compute this on a uint64 of 2**63 or more": "uint64_meets_signed",
    "cannot compute this exactly on an int beyond 2**53": "large_int_meets_float",
    "cannot compute a Fourier transform": "low_pass_by_rfft",
    "unusual layouts are beyond it": "big_endian_arguments quantize_float16_to_int8",
    "cannot keep a deque that has a `maxlen`": "sliding_window",
    "cannot compute with a value of this type": "states_as_keys",
}
# Besides those above.
_OPENVINO = {
    "would compute in float32 what is float64 here": """
        cube_root_while_else short_circuit_guards late_binding_lambdas
        horner_by_reduce_and_partial generator_expressions optional_weights string_option
        unstable_step_assert_raises variable_changes_type dataclass_list class_with_operators
        enum_option nested_else_and_continue own_exception_with_message_raises
        import_inside_function function_chosen_at_run_time keyword_options_are_a_mapping
        one_list_reached_three_ways integer_mathematics insert_by_shifting_right dict_arguments
        dataclass_argument global_array_is_written
        one_helper_rebinds_a_number_and_mutates_an_array read_only_input_and_global_table
        numpy_division_by_zero python_division_by_zero_raises math_domain_error_raises
        rounding_half_to_even loop_that_only_looks_parallel shifts_and_powers_of_python_ints
        zero_to_a_negative_power_raises python_float_power_overflow_raises
        fill_gaps_with_column_means weighted_covariance group_means_by_unique histogram_density
        interquartile_outliers resample_with_interp run_length_round_trip stack_and_split
        laplacian_by_kron slope_on_a_meshgrid ridge_by_solve smooth_by_convolve
        rolling_statistics grey_image_uint8 page_rank confusion_matrix logistic_regression
        summed_area_table sieve knapsack_by_slices zero_crossings_and_peaks
        returns_and_quantiles rotate_and_shoelace vandermonde_interpolation
        array_to_python_values discretize_state_space image_to_columns viterbi
        list_of_ints_and_floats vectorized_at_module_level
        each_use_of_a_shape_list_sees_the_stores_so_far
    """,
    "cannot run a loop in which a list or an array changes its length": """
        primes_by_for_else starred_record merge_intervals generator_of_batches
        roulette_with_bisect_and_itertools zipped_generators_interleave iterator_keeps_its_place
        itertools_combinatorics itertools_streams tuple_of_a_generator heap_and_bisection
        class_with_slots_and_protocols lists_of_two_types_meet_in_a_loop list_arguments
        fresh_array_on_every_pass trajectory_from_a_list statistics_of_a_list_of_arrays
        pop_from_an_empty_deque commonest_counts star_on_a_list_fills_star_args
    """,
    "cannot compute exactly with integers beyond ±8388608": """
        uint32_hash_wraps python_int_meets_numpy_ints
    """,
    "cannot compute the remainder of floats exactly": "floor_division_of_negatives",
    "when other ops are fused": "gram_schmidt",  # a fault of its own
    "cannot pick from a list of arrays by a position that is known only at run time": """
        star_on_builtins
    """,
}
_GRADIENTS = {
    "cannot call LAPACK": """
        solve_and_determinant gaussian_process_evidence ground_state_by_eigh nuclear_norm_by_svd
    """,
    "cannot express recursion": "legendre_by_recursion pairwise_recursion_on_slices",
    "cannot compute a Fourier transform": "spectral_centroid_by_rfft",
}

REFUSED = {"onnxruntime": _by_program(_ONNXRUNTIME), "openvino": _by_program(_OPENVINO)}
REFUSED_GRADIENTS = _by_program(_GRADIENTS)
