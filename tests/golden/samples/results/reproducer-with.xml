<?xml version="1.0" encoding="utf-8"?>
<testsuites name="hil" tests="2" failures="2" errors="0" skipped="0" time="0.2">
	<testsuite name="tiny" tests="2" errors="0" failures="2" skipped="0" time="0.2">
		<testcase name="model tiny, int8 over memory" classname="tiny.virtual:nucleo-f411re" time="0.106">
			<failure message="1 of 1 window differs" type="kernel">window 0 output: expected [10, -5, 10], got [42, 42, 42] (3 of 3 off by up to 47)
Cause: kernel. Your arm_fully_connected_s8 is wrong.
First wrong: layer 0 (FULLY_CONNECTED, arm_fully_connected_per_channel_s8), all 5 channels, off by up to 28.
Proof: built again without constant.c, the board is exact.
Cure: mend it in constant.c.</failure>
			<system-out>0 of 1 windows exact; median 801 cycles (modelled)</system-out>
		</testcase>
		<testcase name="model tiny, int8 over uart" classname="tiny.virtual:nucleo-f411re" time="0.094">
			<failure message="1 of 1 window differs" type="kernel">window 0 output: expected [10, -5, 10], got [42, 42, 42] (3 of 3 off by up to 47)
Cause: kernel. Your arm_fully_connected_s8 is wrong.
First wrong: layer 0 (FULLY_CONNECTED, arm_fully_connected_per_channel_s8), all 5 channels, off by up to 28.
Proof: built again without constant.c, the board is exact.
Cure: mend it in constant.c.</failure>
			<system-out>0 of 1 windows exact; median 801 cycles (modelled)</system-out>
		</testcase>
	</testsuite>
</testsuites>
