// What tests/check-deploy.sh holds each dashboard to: Grafana's own types, with each panel's options
// narrowed to those of its kind.
import type { Dashboard, FieldConfig, Panel } from '@grafana/schema';
import type * as BarGauge from '@grafana/schema/dist/esm/raw/composable/bargauge/panelcfg/x/BarGaugePanelCfg_types.gen';
import type * as Stat from '@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen';
import type * as Table from '@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen';
import type * as TimeSeries from '@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen';
import type * as XYChart from '@grafana/schema/dist/esm/raw/composable/xychart/panelcfg/x/XYChartPanelCfg_types.gen';

/** JSON holds an enum as its text. */
type Json<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]: Json<T[Key]> } : T;

type PanelOf<Kind, Options, Custom = never> = Omit<Panel, 'type' | 'options' | 'fieldConfig'> & {
  type: Kind;
  options: Partial<Options>;
  fieldConfig: Omit<NonNullable<Panel['fieldConfig']>, 'defaults'> & {
    defaults: Omit<FieldConfig, 'custom'> & { custom?: Custom };
  };
};

type KnownPanel =
  | PanelOf<'bargauge', BarGauge.Options>
  | PanelOf<'stat', Stat.Options>
  | PanelOf<'table', Table.Options>
  | PanelOf<'timeseries', TimeSeries.Options, TimeSeries.FieldConfig>
  | PanelOf<'xychart', XYChart.Options, XYChart.FieldConfig>;

type CheckedDashboard = Json<Omit<Dashboard, 'panels'> & { panels: KnownPanel[] }>;
