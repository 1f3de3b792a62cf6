<?xml version="1.0" encoding="utf-8"?>
<testsuites name="hil" tests="2" failures="0" errors="0" skipped="0" time="0.106">
	<testsuite name="tiny" tests="2" errors="0" failures="0" skipped="0" time="0.106">
		<testcase name="model tiny, int8 over memory" classname="tiny.virtual:my-f1" time="0.085">
			<system-out>3 of 3 windows exact; median 2868 cycles (modelled)</system-out>
		</testcase>
		<testcase name="model tiny, float over memory" classname="tiny.virtual:my-f1" time="0.021">
			<system-out>3 of 3 windows exact; median 7250 cycles (modelled)</system-out>
		</testcase>
	</testsuite>
</testsuites>
