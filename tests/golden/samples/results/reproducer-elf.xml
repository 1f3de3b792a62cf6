<?xml version="1.0" encoding="utf-8"?>
<testsuites name="hil" tests="1" failures="1" errors="0" skipped="0" time="0.058">
	<testsuite name="tiny" tests="1" errors="0" failures="1" skipped="0" time="0.058">
		<testcase name="model tiny, int8 over memory" classname="tiny.virtual:nucleo-f103rb" time="0.058">
			<failure message="1 of 1 window differs" type="unknown">window 0 output: expected [10, -5, 10], got [42, 42, 42] (3 of 3 off by up to 47)
Cause: unknown. No experiment reproduced the board's bytes or made the mismatch go away.
Outputs: all 3 outputs, off by up to 47.
This code has no layers to read, so only its outputs were used.</failure>
			<system-out>0 of 1 windows exact; median 2 cycles (modelled)</system-out>
		</testcase>
	</testsuite>
</testsuites>
