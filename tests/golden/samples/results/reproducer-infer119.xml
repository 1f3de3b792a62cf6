<?xml version="1.0" encoding="utf-8"?>
<testsuites name="hil" tests="1" failures="1" errors="0" skipped="0" time="0.074">
	<testsuite name="infer119.c" tests="1" errors="0" failures="1" skipped="0" time="0.074">
		<testcase name="model b, float over memory" classname="infer119.c.virtual:nucleo-f103rb" time="0.074">
			<failure message="1 of 1 window differs" type="stored-outputs">window 0 output: expected [-38, -13, 5], got [-32, -13, 9] (2 of 3 off by up to 6)
Cause: stored-outputs. The board is right. The stored outputs are not this model's for these windows.
This code has no layers to read, so only its outputs were used.
Proof: the board equals the arithmetic of model119.h in all 1 windows tried. The stored outputs differ in 1, and no rounding would give them.
Cure: check that model, windows and outputs belong together, and record them again.</failure>
			<system-out>0 of 1 windows exact; median 1179 cycles (modelled)</system-out>
		</testcase>
	</testsuite>
</testsuites>
