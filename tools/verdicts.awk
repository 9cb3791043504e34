# Reads the output of one cmocka program, whose exit status is in the variable `status`, and prints
# "VERDICT TEST" for each test. A verdict is passed, skipped, failed or out_of_range. The last is
# for a TIMING_TEST that failed in assert_between(), and is the only one that earns a second try.

function conclude(verdict) {
	if (test == "")
		return
	print verdict, test
	failures += verdict != "passed" && verdict != "skipped"
	test = ""
}

{ sub(/\r$/, "") }
/\[ RUN      \] / {
	conclude("failed")
	test = $NF
	is_timing = is_out_of_range = 0
}
/\[  TIMING  \]/ { is_timing = 1 }
/\[  RANGE   \]/ { is_out_of_range = 1 }
/\[       OK \] / && $NF == test { conclude("passed") }
/\[  SKIPPED \] / && $NF == test { conclude("skipped") }
/\[  FAILED  \] / && $NF == test { conclude(is_timing && is_out_of_range ? "out_of_range" : "failed") }
/\[==========\] [0-9]+ test\(s\) run/ { has_finished = 1 }

END {
	if (!has_finished)
		print "failed", "the program died" (test == "" ? "" : " in " test)
	else
		conclude("failed")
	if (has_finished && status != 0 && !failures)
		print "failed", "the program exited with " status
}
