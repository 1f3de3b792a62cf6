<?xml version="1.0" encoding="utf-8"?>
<testsuites name="hil" tests="4" failures="2" errors="0" skipped="0" time="0.443">
	<testsuite name="gated on nucleo-f411re" tests="1" errors="0" failures="0" skipped="0" time="0.274">
		<testcase name="model tiny, int8 over uart" classname="gated.nucleo-f411re" time="0.274">
			<system-out>Slot good (virtual)
2 of 2 windows exact; median 547 cycles (modelled)</system-out>
		</testcase>
	</testsuite>
	<testsuite name="too-large on nucleo-f411re" tests="2" errors="0" failures="1" skipped="0" time="0.095">
		<testcase name="model tiny, int8 over memory" classname="too-large.nucleo-f411re" time="0.095">
			<system-out>Slot good (virtual)
1 of 1 windows exact; median 547 cycles (modelled)</system-out>
		</testcase>
		<testcase name="gate on flash" classname="too-large.nucleo-f411re" time="0.0">
			<failure message="Flash: 9,624 bytes; the budget is 1." type="regression">Flash: 9,624 bytes; the budget is 1.
  By part, in bytes: weights 64, quantization 96, kernels 2,260, harness 7,204.
  Layer 0 (FULLY_CONNECTED) of model tiny is the largest, with 60 bytes of weights.</failure>
		</testcase>
	</testsuite>
	<testsuite name="wrong on nucleo-f411re" tests="1" errors="0" failures="1" skipped="0" time="0.074">
		<testcase name="model tiny, int8 over memory" classname="wrong.nucleo-f411re" time="0.074">
			<failure message="3 of 3 windows differ" type="kernel">window 0 output: expected [10, -5, 10], got [42, 42, 42] (3 of 3 off by up to 47)
window 1 output: expected [3, 20, 26], got [42, 42, 42] (3 of 3 off by up to 39)
window 2 output: expected [-5, 23, 15], got [42, 42, 42] (3 of 3 off by up to 47)
Cause: kernel. Your arm_fully_connected_s8 is wrong.
First wrong: layer 0 (FULLY_CONNECTED, arm_fully_connected_per_channel_s8), all 5 channels, off by up to 85.
Proof: built again without constant.c, the board is exact.
Cure: mend it in constant.c.</failure>
			<system-out>Slot good (virtual)
0 of 3 windows exact; median 801 cycles (modelled)
It has no second opinion. No other nucleo-f411re slot could run it.</system-out>
		</testcase>
	</testsuite>
</testsuites>
