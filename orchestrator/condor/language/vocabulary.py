"""The names that the submit language gives a meaning to, all in lower case."""

_COMMANDS = """
accounting_group accounting_group_user allow_arguments_v1 allow_environment_v1 allowed_execute_duration
allowed_job_duration append_files append_requirements arc_application arc_data_staging arc_resources arc_rte
arguments arguments2 aws_access_key_id_file aws_region aws_secret_access_key_file batch_extra_submit_args
batch_id batch_name batch_project batch_queue batch_runtime buffer_block_size buffer_files buffer_size
checkpoint_destination checkpoint_exit_code compress_files concurrency_limits concurrency_limits_expr
container_image container_is_common container_service_names container_target_dir copy_to_spool core_size
coresize cron_day_of_month cron_day_of_week cron_hour cron_minute cron_month cron_prep_time cron_window
cuda_version dagman_job_id dagman_log deferral_prep_time deferral_time deferral_window
delegate_job_gsi_credentials_lifetime description disk_usage docker_image docker_network_type
docker_override_entrypoint docker_pull_policy docker_send_credentials dont_encrypt_input_files
dont_encrypt_output_files email_attributes encrypt_execute_directory encrypt_input_files encrypt_output_files
environment environment2 erase_output_and_error_on_restart error executable exit_requirements fetch_files
file_remaps getenv gpus_maximum_capability gpus_minimum_capability gpus_minimum_memory gpus_minimum_runtime
grid_resource gs_access_key_id_file gs_secret_access_key_file hold hold_kill_sig image_size initialdir input
interactive_args interactive_executable jar_files java_vm_args java_vm_arguments java_vm_arguments2
job_ad_information_attrs job_lease_duration job_machine_attrs job_machine_attrs_history_length
job_max_vacate_time jobset keep_claim_idle kill_sig kill_sig_timeout leave_in_queue load_profile local_files
log log_xml machine_count manifest manifest_dir match_list_length max_idle max_job_retirement_time
max_materialize max_retries max_transfer_input_mb max_transfer_output_mb memory_usage mount_under_scratch
next_job_start_delay nice_user node_count noop_job noop_job_exit_code noop_job_exit_signal notification
notify_user on_evict_checks on_exit_hold on_exit_hold_reason on_exit_hold_subcode on_exit_remove output
output_destination output_directory parallel_script_shadow parallel_script_starter periodic_hold
periodic_hold_reason periodic_hold_subcode periodic_release periodic_remove periodic_vacate
preserve_relative_paths primary_unix_group priority project_name public_input_files rank remote_initialdir
remove_kill_sig rendezvousdir request_cpus request_disk request_gpus request_memory require_gpus requirements
retry_request_disk retry_request_memory retry_request_memory_increase retry_request_memory_max retry_until
run_as_owner s3_access_key_id_file s3_secret_access_key_file scitokens_file send_credential shell
should_transfer_files skip_filechecks skip_if_dataflow stack_size starter_debug starter_log stream_error
stream_input stream_output submit_allow_duplicate_matches submit_event_notes submit_event_notes_attrs
submit_event_user_notes submit_fail_empty_matches submit_match_directories submit_warn_duplicate_matches
submit_warn_empty_matches success_exit_code suspend_job_at_exec tool_daemon_args tool_daemon_arguments
tool_daemon_cmd tool_daemon_error tool_daemon_input tool_daemon_output transfer_checkpoint_files
transfer_common_input transfer_container transfer_error transfer_executable transfer_input
transfer_input_files transfer_output transfer_output_files transfer_output_remaps transfer_plugins
ulog_execute_attrs universe use_oauth_services use_scitokens use_x509userproxy want_ads want_graceful_removal
want_io_proxy want_job_networking when_to_transfer_output x509userproxy
"""

# Other spellings, in the order in which HTCondor looks for them.
_ALIASES: dict[str, tuple[str, ...]] = {
    "arguments": ("args",),
    "batch_name": ("jobbatchname",),
    "environment": ("env",),
    "error": ("stderr",),
    "executable": ("cmd",),
    "getenv": ("get_env",),
    "initialdir": ("iwd", "initial_dir", "job_iwd"),
    "input": ("stdin",),
    "log": ("userlog",),
    "max_idle": ("materialize_max_idle", "jobmaterializemaxidle"),
    "max_materialize": ("jobmaterializelimit",),
    "output": ("stdout",),
    "priority": ("prio", "jobprio"),
    "rank": ("preferences",),
    "request_cpus": ("requestcpus",),
    "request_disk": ("requestdisk",),
    "request_gpus": ("requestgpus",),
    "request_memory": ("requestmemory",),
    "should_transfer_files": ("shouldtransferfiles",),
    "transfer_executable": ("transferexecutable",),
    "transfer_input_files": ("transferinputfiles",),
    "transfer_output_files": ("transferoutputfiles",),
    "transfer_output_remaps": ("transferoutputremaps",),
    "universe": ("jobuniverse",),
    "use_oauth_services": ("useoauthservices",),
    "use_scitokens": ("use_scitoken",),
    "when_to_transfer_output": ("whentotransferoutput",),
}
COMMANDS = frozenset(_COMMANDS.split()).union(*_ALIASES.values())

# HTCondor also reads many commands under their attribute's name: PeriodicHold for periodic_hold.
# These stay out of COMMANDS, which decides a stored sweep's digest and which columns a table may have.
_WITHOUT_UNDERSCORES = """
accounting_group allowed_execute_duration allowed_job_duration append_files arc_application arc_data_staging
arc_resources arc_rte aws_region batch_extra_submit_args batch_project batch_queue batch_runtime
buffer_block_size buffer_files buffer_size checkpoint_destination compress_files container_image
container_is_common container_service_names container_target_dir cron_day_of_month cron_day_of_week
cron_hour cron_minute cron_month cron_prep_time cron_window cuda_version dagman_job_id deferral_prep_time
deferral_time deferral_window delegate_job_gsi_credentials_lifetime disk_usage docker_image
docker_network_type docker_override_entrypoint docker_pull_policy docker_send_credentials
dont_encrypt_input_files dont_encrypt_output_files email_attributes encrypt_execute_directory
encrypt_input_files encrypt_output_files erase_output_and_error_on_restart fetch_files file_remaps
grid_resource hold_kill_sig image_size jar_files job_ad_information_attrs job_lease_duration
job_machine_attrs job_machine_attrs_history_length job_max_vacate_time keep_claim_idle kill_sig
kill_sig_timeout load_profile local_files machine_count manifest_dir max_job_retirement_time
max_transfer_input_mb max_transfer_output_mb mount_under_scratch next_job_start_delay nice_user node_count
noop_job_exit_code noop_job_exit_signal notify_user on_exit_hold on_exit_hold_reason on_exit_hold_subcode
on_exit_remove output_destination output_directory parallel_script_shadow parallel_script_starter
periodic_hold periodic_hold_reason periodic_hold_subcode periodic_release periodic_remove periodic_vacate
preserve_relative_paths primary_unix_group project_name public_input_files remove_kill_sig require_gpus
run_as_owner scitokens_file skip_if_dataflow stack_size submit_event_notes submit_event_notes_attrs
submit_event_user_notes suspend_job_at_exec tool_daemon_cmd tool_daemon_error tool_daemon_input
tool_daemon_output transfer_container transfer_plugins want_graceful_removal want_io_proxy
want_job_networking
"""
_ATTRIBUTES = {name: name.replace("_", "") for name in _WITHOUT_UNDERSCORES.split()} | {
    "accounting_group_user": "acctgroupuser",
    "batch_id": "jobbatchid",
    "checkpoint_exit_code": "successcheckpointexitcode",
    "dagman_log": "dagmannodeslog",
    "description": "jobdescription",
    "gpus_maximum_capability": "gpusmaxcapability",
    "gpus_minimum_capability": "gpusmincapability",
    "gpus_minimum_memory": "gpusminmemory",
    "gpus_minimum_runtime": "gpusminruntime",
    "java_vm_arguments": "javavmargs",
    "jobset": "jobsetname",
    "leave_in_queue": "leavejobinqueue",
    "log_xml": "userlogusexml",
    "manifest": "manifestdesired",
    "match_list_length": "lastmatchlistlength",
    "max_retries": "jobmaxretries",
    "noop_job": "isnoopjob",
    "notification": "jobnotification",
    "on_evict_checks": "transformonevict",
    "remote_initialdir": "remoteiwd",
    "starter_debug": "jobstarterdebug",
    "starter_log": "jobstarterlog",
    "stream_error": "streamerr",
    "stream_input": "streamin",
    "stream_output": "streamout",
    "success_exit_code": "jobsuccessexitcode",
    "tool_daemon_arguments": "tooldaemonargs",
    "transfer_checkpoint_files": "transfercheckpoint",
    "transfer_common_input": "commoninputfiles",
    "transfer_error": "transfererr",
    "transfer_input": "transferin",
    "transfer_output": "transferout",
    "ulog_execute_attrs": "userlogexecuteeventattrs",
}
ALIASES = _ALIASES | {name: (*_ALIASES.get(name, ()), attribute) for name, attribute in _ATTRIBUTES.items()}
_MAIN_SPELLING = {alias: name for name, aliases in ALIASES.items() for alias in aliases}

_FAMILIES = (
    "my.",
    "request_",
    "require_",
    "jobset.",
    "azure_",
    "cloud_label_",
    "ec2_",
    "gce_",
    "vm_",
    "xen_",
)

CLUSTER_MACROS = frozenset({"cluster", "clusterid", "jobid"})
JOB_MACROS = CLUSTER_MACROS | {"process", "procid", "itemindex", "row", "step", "item", "node", "taskid"}
BUILT_IN_MACROS = JOB_MACROS | {
    *("arch", "opsys", "opsysandver", "opsysmajorver", "opsysver", "islinux", "iswindows", "spool"),
    *("dollar", "submit_file", "submit_time", "year", "month", "day", "joblistid"),
}


def main_spelling(name: str) -> str:
    name = name.lower()
    return _MAIN_SPELLING.get(name, name)


def is_command(name: str) -> bool:
    name = name.lower()
    return name in COMMANDS or name.startswith(_FAMILIES) or "_oauth_" in name or "_container_port" in name


def is_expression(name: str) -> bool:
    """Whether HTCondor reads this command's value as a ClassAd expression."""
    name = main_spelling(name)
    prefixes = ("my.", "periodic_", "on_exit_", "request_", "require_")
    others = ("requirements", "rank", "retry_until", "leave_in_queue", "concurrency_limits_expr", "noop_job")
    return name.startswith(prefixes) or name in others


def inherited(params: dict[str, str]) -> dict[str, str]:
    """Rename parameters such as `arguments`, which would set that command in a pipeline's next stage."""
    return {
        f"parent_{name.replace('.', '_')}" if is_command(name) else name: text
        for name, text in params.items()
    }
