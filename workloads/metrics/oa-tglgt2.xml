<?xml version="1.0"?>
<!-- A set in the form of Intel's, for tests on a machine that lacks those. It selects nothing on a real GPU. -->
<metrics>
  <set name="Plain counters" symbol_name="Plain" hw_config_guid="00000000-0000-4000-8000-000000000001">
    <counter symbol_name="GpuTime" description="Time" data_type="uint64" units="ns" equation="GPU_TIME 0 READ 1000000000 UMUL $GpuTimestampFrequency UDIV"/>
    <counter symbol_name="GpuCoreClocks" description="Clocks" data_type="uint64" units="cycles" equation="GPU_CLOCK 0 READ"/>
    <counter symbol_name="AvgGpuCoreFrequency" description="Clocks in a second" data_type="uint64" units="hz" equation="$GpuCoreClocks 1000000000 UMUL $GpuTime UDIV" max_equation="$GpuMaxFrequency"/>
    <counter symbol_name="First" description="The first raw counter" data_type="uint64" units="events" equation="A 0 READ"/>
    <counter symbol_name="GpuBusy" description="That, against the clocks" data_type="float" units="percent" equation="$First 100 UMUL $GpuCoreClocks FDIV" max_equation="100"/>
    <counter symbol_name="Units" description="Execution units" data_type="uint64" units="number" equation="$EuCoresTotalCount"/>
    <counter symbol_name="OfThirdSlice" description="One that the GPU lacks" data_type="uint64" units="events" equation="A 1 READ" availability="$SliceMask 4 AND"/>
    <register_config type="NOA">
      <register type="NOA" address="0x00009888" value="0x00000001"/>
    </register_config>
  </set>
  <set name="Other counters" symbol_name="Other" hw_config_guid="00000000-0000-4000-8000-000000000002">
    <counter symbol_name="Second" description="The second raw counter" data_type="uint64" units="events" equation="A 1 READ"/>
    <register_config type="NOA">
      <register type="NOA" address="0x00009888" value="0x00000002"/>
    </register_config>
  </set>
</metrics>
