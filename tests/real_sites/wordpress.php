<?php
// Debian's WordPress with settings of its own. As a script it installs a site, and under `php -S` it serves it.

$installing = PHP_SAPI === 'cli';
$_SERVER['HTTP_HOST'] ??= '127.0.0.1';
$_SERVER['SCRIPT_NAME'] = $_SERVER['PHP_SELF'] = '/index.php';
unset($_SERVER['PATH_INFO']);
$settings = [
    'ABSPATH' => '/usr/share/wordpress/',
    'DB_HOST' => '127.0.0.1:' . getenv('DATABASE_PORT'),
    'DB_NAME' => 'blog',
    'DB_USER' => 'root',
    'DB_PASSWORD' => '',
    'DB_CHARSET' => 'utf8mb4',
    'WP_HOME' => 'http://' . $_SERVER['HTTP_HOST'],
    'WP_SITEURL' => 'http://' . $_SERVER['HTTP_HOST'],
    'WP_DEFAULT_THEME' => 'twentytwentythree',
    'WP_USE_THEMES' => true,
    'WP_ENVIRONMENT_TYPE' => 'local',  // Allows application passwords without TLS.
    'WP_INSTALLING' => $installing,
    'DISABLE_WP_CRON' => true,
];
array_map('define', array_keys($settings), $settings);
$table_prefix = 'wp_';

require ABSPATH . 'wp-includes/plugin.php';
add_filter('pre_http_request', fn() => new WP_Error('offline', 'This site makes no requests.'));
add_filter('pre_wp_mail', fn() => true);

if ($installing) {
    (new mysqli(DB_HOST, DB_USER))->query('create database blog');
}
require ABSPATH . 'wp-settings.php';
if (!$installing) {
    wp();
    require ABSPATH . 'wp-includes/template-loader.php';
    exit;
}

require ABSPATH . 'wp-admin/includes/upgrade.php';
$user = wp_install('Blog', 'editor', 'editor@blog.example', true, '', 'a long & odd=password')['user_id'];
// The sample page links to the address at which the site was installed.
wp_delete_post(1, true);
wp_delete_post(2, true);
$wp_rewrite->set_permalink_structure('/posts/%postname%/');
delete_option('rewrite_rules');
update_option('posts_per_page', 4);
$topics = array_map(fn($name) => wp_insert_term($name, 'category')['term_id'], ['Tea', 'Café', 'Q&A']);
foreach (range(1, 36) as $number) {
    wp_insert_post([
        'post_title' => "Post $number",
        'post_content' => "<p>The text of post $number.</p>",
        'post_status' => $number <= 30 ? 'publish' : 'private',
        'post_author' => $user,
        'post_date' => date('Y-m-d H:i:s', strtotime("2024-03-01 +$number hours")),
        'post_category' => [$topics[$number % 3]],
    ]);
}
echo "\n", json_encode(WP_Application_Passwords::create_new_application_password($user, ['name' => 'jobs'])[0]);
