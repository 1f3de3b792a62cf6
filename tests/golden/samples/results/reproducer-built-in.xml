<?xml version="1.0" encoding="utf-8"?>
<testsuites name="hil" tests="2" failures="2" errors="0" skipped="0" time="0.136">
	<testsuite name="infer119" tests="2" errors="0" failures="2" skipped="0" time="0.136">
		<testcase name="model a, int8 over memory" classname="infer119.virtual:nucleo-f103rb" time="0.109">
			<failure message="1 of 1 window differs" type="kernel">window 0 output: expected [37, 28, 26], got [42, 42, 42] (3 of 3 off by up to 16)
Cause: kernel. Your arm_fully_connected_s8 is wrong.
First wrong: layer 0 (FULLY_CONNECTED, arm_fully_connected_per_channel_s8), all 4 channels, off by up to 170.
Proof: built again without constant.c, the board is exact.
Cure: mend it in constant.c.</failure>
			<system-out>0 of 1 windows exact; median 891 cycles (modelled)</system-out>
		</testcase>
		<testcase name="model a, float over memory" classname="infer119.virtual:nucleo-f103rb" time="0.027">
			<failure message="1 of 1 window differs" type="kernel">window 0 output: expected [37, 28, 26], got [42, 42, 42] (3 of 3 off by up to 16)
Cause: kernel. Your arm_fully_connected_s8 is wrong.
First wrong: layer 0 (FULLY_CONNECTED, arm_fully_connected_per_channel_s8), all 4 channels, off by up to 170.
Proof: built again without constant.c, the board is exact.
Cure: mend it in constant.c.</failure>
			<system-out>0 of 1 windows exact; median 4376 cycles (modelled)</system-out>
		</testcase>
	</testsuite>
</testsuites>
