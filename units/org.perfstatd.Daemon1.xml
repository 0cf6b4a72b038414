<!DOCTYPE node PUBLIC "-//freedesktop//DTD D-BUS Object Introspection 1.0//EN"
 "https://www.freedesktop.org/standards/dbus/1.0/introspect.dtd">
<!-- The object /org/perfstatd/Daemon1. docs/reference/dbus.md describes the members. -->
<node>
  <interface name="org.perfstatd.Daemon1">
    <property name="State" type="s" access="read"/>
    <property name="Version" type="s" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="const"/>
    </property>
    <property name="SamplesTaken" type="t" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <property name="LastError" type="s" access="read"/>
    <property name="Pauses" type="a(sst)" access="read"/>
    <property name="Watches" type="a(isu)" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="false"/>
    </property>
    <property name="ConfigHash" type="s" access="read"/>
    <property name="ConfigFiles" type="as" access="read"/>
    <property name="Listen" type="as" access="read"/>
    <property name="IntervalUSec" type="t" access="read"/>
    <property name="WindowUSec" type="t" access="read"/>
    <property name="Cpus" type="s" access="read"/>
    <property name="CpuId" type="s" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="const"/>
    </property>
    <property name="CpuModel" type="s" access="read">
      <annotation name="org.freedesktop.DBus.Property.EmitsChangedSignal" value="const"/>
    </property>
    <property name="Catalog" type="s" access="read"/>
    <property name="Groups" type="t" access="read"/>
    <property name="Descriptors" type="t" access="read"/>
    <property name="Notes" type="as" access="read"/>

    <method name="ListMetrics">
      <arg name="metrics" type="aa{sv}" direction="out"/>
    </method>
    <method name="ComputeMetric">
      <arg name="metric" type="s" direction="in"/>
      <arg name="cpu" type="i" direction="in"/>
      <arg name="thread" type="i" direction="in"/>
      <arg name="value" type="d" direction="out"/>
    </method>
    <method name="GetMetrics">
      <arg name="filter" type="a{sv}" direction="in"/>
      <arg name="values" type="aa{sv}" direction="out"/>
    </method>
    <method name="Explain">
      <arg name="metric" type="s" direction="in"/>
      <arg name="text" type="s" direction="out"/>
    </method>
    <method name="ReadCounters">
      <arg name="readings" type="aa{sv}" direction="out"/>
    </method>
    <method name="ListCgroups">
      <arg name="cgroups" type="aa{sv}" direction="out"/>
    </method>
    <method name="ListCgroupsOver">
      <arg name="window_usec" type="t" direction="in"/>
      <arg name="cgroups" type="aa{sv}" direction="out"/>
    </method>
    <method name="GetColumns">
      <arg name="scope" type="s" direction="in"/>
      <arg name="window_usec" type="t" direction="in"/>
      <arg name="values" type="aa{sv}" direction="out"/>
    </method>

    <!-- These need root or the group perfstatd. -->
    <method name="GetDiagnosis">
      <arg name="cgroup" type="s" direction="in"/>
      <arg name="window_usec" type="t" direction="in"/>
      <arg name="answers" type="aa{sv}" direction="out"/>
    </method>
    <method name="Reload"/>
    <method name="Reset"/>
    <method name="Pause">
      <arg name="reason" type="s" direction="in"/>
      <arg name="timeout_usec" type="t" direction="in"/>
    </method>
    <method name="Resume"/>
    <method name="Watch">
      <arg name="pid" type="i" direction="in"/>
      <arg name="metrics" type="as" direction="in"/>
    </method>
    <method name="Unwatch">
      <arg name="pid" type="i" direction="in"/>
    </method>
  </interface>
</node>
