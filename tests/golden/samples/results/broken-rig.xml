<?xml version="1.0" encoding="utf-8"?>
<testsuites name="hil" tests="2" failures="0" errors="2" skipped="0" time="0.0">
	<testsuite name="tiny" tests="2" errors="2" failures="0" skipped="0" time="0.0">
		<testcase name="model tiny, int8 over memory" classname="tiny.virtual:my-f1?fault=read-protected" time="0.0">
			<error message="The chip is read-protected (RDP level 1), so its firmware can be neither saved nor replaced. Nothing was erased." type="rig">The chip is read-protected (RDP level 1), so its firmware can be neither saved nor replaced. Nothing was erased.
Removing the protection erases the whole chip for good, so hil never does it. If that firmware can go, set RDP to level 0 with STM32CubeProgrammer. Either way, power-cycle the board: a protected chip stops once a debugger has attached.</error>
		</testcase>
		<testcase name="model tiny, float over memory" classname="tiny.virtual:my-f1?fault=read-protected" time="0.0">
			<error message="The chip is read-protected (RDP level 1), so its firmware can be neither saved nor replaced. Nothing was erased." type="rig">The chip is read-protected (RDP level 1), so its firmware can be neither saved nor replaced. Nothing was erased.
Removing the protection erases the whole chip for good, so hil never does it. If that firmware can go, set RDP to level 0 with STM32CubeProgrammer. Either way, power-cycle the board: a protected chip stops once a debugger has attached.</error>
		</testcase>
	</testsuite>
</testsuites>
