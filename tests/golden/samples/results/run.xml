<?xml version="1.0" encoding="utf-8"?>
<testsuites name="hil" tests="8" failures="0" errors="0" skipped="0" time="0.293">
	<testsuite name="tiny" tests="8" errors="0" failures="0" skipped="0" time="0.293">
		<testcase name="model tiny, int8 over memory" classname="tiny.virtual:my-f1" time="0.086">
			<system-out>3 of 3 windows exact; median 2868 cycles (modelled)</system-out>
		</testcase>
		<testcase name="model tiny, float over memory" classname="tiny.virtual:my-f1" time="0.007">
			<system-out>3 of 3 windows exact; median 7250 cycles (modelled)</system-out>
		</testcase>
		<testcase name="model tiny, int8 over uart" classname="tiny.virtual:my-f1" time="0.04">
			<system-out>3 of 3 windows exact; median 2868 cycles (modelled)</system-out>
		</testcase>
		<testcase name="model tiny, float over uart" classname="tiny.virtual:my-f1" time="0.014">
			<system-out>3 of 3 windows exact; median 7250 cycles (modelled)</system-out>
		</testcase>
		<testcase name="model tiny, int8 over memory" classname="tiny.virtual:my-f4" time="0.079">
			<system-out>3 of 3 windows exact; median 2620 cycles (modelled)</system-out>
		</testcase>
		<testcase name="model tiny, float over memory" classname="tiny.virtual:my-f4" time="0.016">
			<system-out>3 of 3 windows exact; median 3328 cycles (modelled)</system-out>
		</testcase>
		<testcase name="model tiny, int8 over uart" classname="tiny.virtual:my-f4" time="0.039">
			<system-out>3 of 3 windows exact; median 2620 cycles (modelled)</system-out>
		</testcase>
		<testcase name="model tiny, float over uart" classname="tiny.virtual:my-f4" time="0.012">
			<system-out>3 of 3 windows exact; median 3328 cycles (modelled)</system-out>
		</testcase>
	</testsuite>
</testsuites>
